# An MLflow server on SQLite. If you have your own, give the head its MLFLOW_TRACKING_URI instead.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: robust-rllib-mlflow
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: robust-rllib-mlflow
spec:
  selector: {app.kubernetes.io/name: robust-rllib-mlflow}
  ports: [{port: 5000}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: robust-rllib-mlflow
spec:
  strategy: {type: Recreate} # two pods must never share the database file
  selector:
    matchLabels: {app.kubernetes.io/name: robust-rllib-mlflow}
  template:
    metadata:
      labels: {app.kubernetes.io/name: robust-rllib-mlflow}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mlflow
          image: robust-rllib:0.2.0
          command:
            - mlflow
            - server
            - --host=0.0.0.0
            - --port=5000
            - --workers=1
            # This replaces the defaults and matches ports. Any other name gets 403.
            - --allowed-hosts=robust-rllib-mlflow:*,localhost:*,127.0.0.1:*
            - --backend-store-uri=sqlite:////mlflow/mlflow.db
            - --serve-artifacts
            - --artifacts-destination=/mlflow/artifacts
          env:
            - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"} # only GenAI features use it
          readinessProbe:
            httpGet: {path: /health, port: 5000}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: mlflow, mountPath: /mlflow}]
      volumes:
        - name: mlflow
          persistentVolumeClaim: {claimName: robust-rllib-mlflow}
