# Create the Secret `reach` first: docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [migrate.yaml, web.yaml, worker.yaml, ingress.yaml]
images:
  - {name: agent-reach-server, newName: registry.example.com/agent-reach-server, newTag: 0.1.0}
configMapGenerator:
  - name: reach
    literals:
      - REACH_PUBLIC_URL=https://reach.example.com
      - REACH_TRUSTED_PROXIES=10.0.0.0/8  # Narrow it to where the ingress controller runs.
