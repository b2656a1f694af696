# dd holds its buffer for as long as nothing reads the pipe. Pods labelled
# steady must be in every answer of every server.
apiVersion: v1
kind: Pod
metadata: {name: spinning, labels: {steady: "true"}}
spec:
  containers:
    - name: app
      image: $BUSYBOX
      args: [sh, -c, "while :; do :; done"]
      resources:
        limits: {cpu: 200m, memory: 32Mi}
---
apiVersion: v1
kind: Pod
metadata: {name: holding, labels: {steady: "true"}}
spec:
  containers:
    - {name: app, image: $BUSYBOX, args: [sh, -c, "dd if=/dev/zero bs=64M count=1 | sleep 1d"]}
---
apiVersion: v1
kind: Pod
metadata: {name: with-sidecar, labels: {steady: "true"}}
spec:
  initContainers:
    - {name: init, image: $BUSYBOX, args: ["true"]}
    - {name: sidecar, image: $BUSYBOX, restartPolicy: Always, args: [sh, -c, "dd if=/dev/zero bs=48M count=1 | sleep 1d"]}
  containers:
    - {name: app, image: $BUSYBOX}
---
apiVersion: v1
kind: Pod
metadata: {name: initializing}
spec:
  initContainers:
    - {name: init, image: $BUSYBOX}
  containers:
    - {name: app, image: $BUSYBOX}
---
apiVersion: v1
kind: Pod
metadata: {name: crash-looping}
spec:
  containers:
    - {name: app, image: $BUSYBOX}
    - {name: crashing, image: $BUSYBOX, args: ["false"]}
---
apiVersion: v1
kind: Pod
metadata: {name: partly-completed, labels: {steady: "true"}}
spec:
  restartPolicy: Never
  containers:
    - {name: app, image: $BUSYBOX}
    - {name: completed, image: $BUSYBOX, args: ["true"]}
---
apiVersion: v1
kind: Pod
metadata: {name: completed}
spec:
  restartPolicy: Never
  containers:
    - {name: app, image: $BUSYBOX, args: ["true"]}
---
apiVersion: v1
kind: Pod
metadata: {name: writing}
spec:
  containers:
    - {name: app, image: $BUSYBOX, args: [sh, -c, "dd if=/dev/urandom of=/tmp/file bs=1M count=24 && sleep 1d"]}
---
apiVersion: v1
kind: Pod
metadata: {name: receiving}
spec:
  containers:
    - {name: app, image: $BUSYBOX, args: [sh, -c, "sleep 1d | nc -l -p 9000 >/dev/null"]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: scaled}
spec:
  selector:
    matchLabels: {app: scaled}
  template:
    metadata:
      labels: {app: scaled}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: $BUSYBOX
          args: [sh, -c, "while :; do :; done"]
          resources:
            limits: {cpu: 40m}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: scaled}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: scaled}
  minReplicas: 1
  maxReplicas: 3
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 30}
