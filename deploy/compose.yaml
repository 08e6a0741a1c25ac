# docs/deployment.md shows how to write deploy/.env and start this.
name: agent-reach

x-reach: &reach
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  read_only: true
  volumes: [/tmp] # Not a tmpfs: large replies wait there to spare memory.
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 60s
  env_file: [.env]
  environment:
    DATABASE_URL: postgres://reach:${POSTGRES_PASSWORD:?Set it in deploy/.env}@postgres/reach
    REDIS_URL: redis://valkey
    REACH_SECRET_KEY: ${REACH_SECRET_KEY:?Set it in deploy/.env}
    # The port is published on loopback only, so whatever arrives through Docker's network is the host's proxy.
    REACH_TRUSTED_PROXIES: 172.16.0.0/12,192.168.0.0/16
  depends_on:
    postgres: {condition: service_healthy}
    valkey: {condition: service_healthy}

services:
  web:
    <<: *reach
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz', timeout=4)"]
      interval: 10s
      start_period: 60s

  worker:
    <<: *reach
    command: [reach, worker]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: reach
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in deploy/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, reach]
      interval: 2s
      retries: 30

  valkey:
    image: valkey/valkey:8
    restart: unless-stopped
    command: [valkey-server, --save, "", --maxmemory, 512mb, --maxmemory-policy, volatile-lru]
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 2s
      retries: 30

volumes:
  postgres:
