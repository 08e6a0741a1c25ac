apiVersion: apps/v1
kind: Deployment
metadata:
  name: reach-web
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app: reach-web}
  template:
    metadata:
      labels: {app: reach-web}
    spec:
      terminationGracePeriodSeconds: 60
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {}}
      containers:
        - name: web
          image: agent-reach-server
          command: [reach, web, --host, 0.0.0.0]
          envFrom:
            - configMapRef: {name: reach}
            - secretRef: {name: reach}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 4
          lifecycle:
            preStop:  # Keeps serving until the ingress has stopped sending requests.
              exec: {command: [sleep, "5"]}
---
apiVersion: v1
kind: Service
metadata:
  name: reach-web
spec:
  selector: {app: reach-web}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: reach-web
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: reach-web}
