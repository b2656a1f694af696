apiVersion: v1
kind: Pod
metadata: {name: static, namespace: default, labels: {steady: "true"}}
spec:
  containers:
    - {name: app, image: $BUSYBOX, args: [sh, -c, "dd if=/dev/zero bs=32M count=1 | sleep 1d"]}
