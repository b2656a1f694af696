apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: metrics-server
  namespace: kube-system
  labels:
    k8s-app: metrics-server
spec:
  # Unlike minAvailable, this cannot block a drain after a return to one replica.
  maxUnavailable: 1
  selector:
    matchLabels:
      k8s-app: metrics-server
