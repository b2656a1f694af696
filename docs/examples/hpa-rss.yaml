# Scales the Deployment "web" so that each pod has about 200Mi of memory, not counting the page cache.
# metrics-server must run with --enable-custom-metrics and be registered for custom.metrics.k8s.io.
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
          name: memory_rss_bytes
        target:
          type: AverageValue
          averageValue: 200Mi
