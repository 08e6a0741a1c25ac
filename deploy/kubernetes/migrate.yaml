apiVersion: batch/v1
kind: Job
metadata:
  name: reach-migrate
spec:
  # A Job cannot be changed, so it removes itself to make room for the next release's.
  ttlSecondsAfterFinished: 60
  template:
    spec:
      restartPolicy: OnFailure
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {}}
      containers:
        - name: migrate
          image: agent-reach-server
          command: [reach, migrate]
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
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
