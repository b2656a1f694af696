# Scales the Deployment "web" so that each pod is throttled in about a tenth of its CPU periods.
# metrics-server must run with --enable-throttling and --enable-custom-metrics,
# and be registered for custom.metrics.k8s.io.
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
    - type: Pods
      pods:
        metric:
          name: cpu_throttled_ratio
        target:
          type: AverageValue
          averageValue: 100m
