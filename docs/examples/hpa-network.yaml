# Scales the Deployment "web" so that each pod receives about 1 MB a second.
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
          name: network_receive_bytes_per_second
        target:
          type: AverageValue
          averageValue: 1M
