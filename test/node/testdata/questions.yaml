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
      args: [dd, if=/dev/zero, of=/dev/null, bs=64M]
      resources: {limits: {memory: 16Mi}}
