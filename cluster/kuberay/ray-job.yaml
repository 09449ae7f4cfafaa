# One study, on a cluster that lasts as long as it does. See docs/cluster.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: robust-rllib-study
spec:
  entrypoint: python -m robust_rllib run quickstart --storage /results
  backoffLimit: 2 # a retry gets a new cluster, and resumes from the store
  shutdownAfterJobFinishes: true
  # The same as cluster/runtime-env.yaml.
  runtimeEnvYAML: |
    env_vars:
      RAY_JOB_STOP_WAIT_TIME_S: "120"
  # The same as ray-cluster.yaml. KubeRay retries only a job that has its own cluster.
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token} # KubeRay generates the token, in a Secret named after the cluster
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 120
      securityContext: &unprivileged
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # the driver runs here, and no trial
        object-store-memory: "200000000"
      template:
        metadata:
          annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
        spec:
          securityContext: &non-root
            runAsNonRoot: true
            fsGroup: 1000
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: head
              image: &image robust-rllib:0.2.0
              env:
                - {name: MLFLOW_TRACKING_URI, value: "http://robust-rllib-mlflow:5000"}
              envFrom: &secrets
                - secretRef: {name: robust-rllib-env, optional: true} # AWS_* variables, for S3
              resources: # 1 GB for the driver, and the rest for Ray's own services
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "2", memory: 4Gi}
              securityContext: *unprivileged
              volumeMounts: &mounts
                - {name: results, mountPath: /results}
          volumes: &volumes
            - name: results
              persistentVolumeClaim: {claimName: robust-rllib-results}
    workerGroupSpecs:
      - groupName: trials
        replicas: 1
        minReplicas: 1 # `run` checks its imports and storage on the workers that are up
        maxReplicas: 25
        rayStartParams:
          object-store-memory: "200000000"
        template:
          spec:
            automountServiceAccountToken: false
            securityContext: *non-root
            containers:
              - name: worker
                image: *image
                envFrom: *secrets
                resources: # four trials of up to 1.5 GB, and Ray
                  requests: {cpu: "4", memory: 8Gi}
                  limits: {cpu: "4", memory: 8Gi}
                securityContext: *unprivileged
                volumeMounts: *mounts
            volumes: *volumes
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: *non-root
      containers:
        - name: submitter
          image: *image
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext: *unprivileged
