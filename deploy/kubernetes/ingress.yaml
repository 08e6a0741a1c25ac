# Have the controller allow 16 MB bodies, WebSockets, and replies that take as long as your slowest tool.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: reach
spec:
  tls:
    - {hosts: [reach.example.com], secretName: reach-tls}
  rules:
    - host: reach.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: reach-web, port: {name: http}}
