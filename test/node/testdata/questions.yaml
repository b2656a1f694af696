# One answer to each question that kubectl usage is for.
apiVersion: v1
kind: Namespace
metadata: {name: questions}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: default, namespace: questions}
---
apiVersion: v1
kind: Pod
metadata: {name: full, namespace: questions}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: app
      image: $BUSYBOX
      resources: {requests: {memory: 16Mi}, limits: {memory: 1Gi}}
    - name: cache
      image: $BUSYBOX
      args: [sh, -c, "dd if=/dev/zero bs=59M count=1 | sleep 1d"]
      resources: {limits: {memory: 64Mi}}
---
apiVersion: v1
kind: Pod
metadata: {name: wasteful, namespace: questions}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: app
      image: $BUSYBOX
      resources: {requests: {cpu: 300m, memory: 512Mi}}
---
# It works in bursts, so that it is throttled while its mean is well under its limit.
apiVersion: v1
kind: Pod
metadata: {name: throttled, namespace: questions}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: app
      image: $BUSYBOX
      args: [sh, -c, "while :; do i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done; sleep 1; done"]
      resources: {limits: {cpu: 100m}}
---
apiVersion: v1
kind: Pod
metadata: {name: killed, namespace: questions}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: app
      image: $BUSYBOX
      # It is measured at almost nothing, and then reaches its limit between two samples.
      args: [sh, -c, "sleep 50; exec dd if=/dev/zero of=/dev/null bs=128M"]
      resources: {limits: {memory: 40Mi}}
---
apiVersion: v1
kind: Pod
metadata: {name: undersized, namespace: questions}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: app
      image: $BUSYBOX
      args: [sh, -c, "dd if=/dev/zero bs=50M count=1 | sleep 1d"]
      resources: {requests: {cpu: 1m, memory: 16Mi}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: questions}
spec:
  capacity: {storage: 16Mi}
  accessModes: [ReadWriteOnce]
  claimRef: {namespace: questions, name: data}
  local: {path: /run/questions-volume}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: questions}
spec:
  accessModes: [ReadWriteOnce]
  volumeName: questions
  resources: {requests: {storage: 16Mi}}
---
apiVersion: v1
kind: Pod
metadata: {name: storing, namespace: questions}
spec:
  terminationGracePeriodSeconds: 0
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
  containers:
    - name: app
      image: $BUSYBOX
      volumeMounts: [{name: data, mountPath: /data}]
