apiVersion: apps/v1
kind: Deployment
metadata:
  name: metrics-server
  namespace: kube-system
spec:
  replicas: 2
  strategy:
    # One old pod may go first: on two nodes, old pods with anti-affinity
    # would leave a new one nowhere to run.
    rollingUpdate: {maxUnavailable: 1}
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          # Count only this revision's pods, on nodes where they could run.
          matchLabelKeys: [pod-template-hash]
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels:
              k8s-app: metrics-server
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              k8s-app: metrics-server
