apiVersion: v2
name: metrics-server
description: Serves the Kubernetes resource metrics API for kubectl top and the autoscalers.
type: application
version: 0.1.0
keywords: [metrics, autoscaling]
