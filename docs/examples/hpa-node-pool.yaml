# Gives the Deployment "web" one replica for each core that the nodes labelled pool=batch use.
# metrics-server must run with --enable-external-metrics and be registered for external.metrics.k8s.io.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: web
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: web
  minReplicas: 1
  maxReplicas: 5
  metrics:
    - type: External
      external:
        metric:
          name: node_cpu_usage_cores
          selector:
            matchLabels: {pool: batch}
        target:
          type: AverageValue
          averageValue: "1"
