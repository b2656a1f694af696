# Each needs more memory than its limit. They are Burstable, since no other pod gets swap.
apiVersion: v1
kind: Pod
metadata: {name: swapped}
spec:
  containers:
    - name: app
      image: $BUSYBOX
      args: [sh, -c, "dd if=/dev/zero bs=80M count=1 | sleep 1d"]
      resources:
        requests: {memory: 48Mi}
        limits: {memory: 56Mi}
---
apiVersion: v1
kind: Pod
metadata: {name: thrashing}
spec:
  containers:
    - name: app
      image: $BUSYBOX
      args: [dd, if=/dev/zero, of=/dev/null, bs=80M]
      resources:
        requests: {memory: 40Mi}
        limits: {memory: 44Mi}
