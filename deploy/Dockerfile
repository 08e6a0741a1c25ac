# From the project's root: docker build -f deploy/Dockerfile -t agent-reach-server .
FROM python:3.13-slim AS build
WORKDIR /src
RUN python -m venv /opt/reach
COPY requirements.txt .
RUN /opt/reach/bin/pip install --no-cache-dir --no-deps -r requirements.txt
COPY . .
RUN /opt/reach/bin/pip install --no-cache-dir --no-deps .

FROM python:3.13-slim
RUN useradd --uid 10001 --no-log-init --create-home reach
COPY --from=build /opt/reach /opt/reach
ENV PATH=/opt/reach/bin:$PATH PYTHONUNBUFFERED=1 MALLOC_ARENA_MAX=1
USER 10001
WORKDIR /home/reach
EXPOSE 8000
CMD ["reach", "web", "--host", "0.0.0.0"]
