# The store, at /results on every Ray node. Name a storage class that several nodes can write to, such as NFS.
# User 1000 must be able to write to its root. On such a volume, the pods' fsGroup may not see to that.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: robust-rllib-results
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
