apiVersion: v2
name: metrics-server
description: Serves the Kubernetes resource metrics API for kubectl top and the autoscalers.
type: application
version: 0.4.0
# The Makefile takes the version of an untagged build from here.
appVersion: 0.4.0
keywords: [metrics, autoscaling]
annotations:
  # `make publish` names the image here. In values.yaml, `helm upgrade --reuse-values` would keep the old one.
  metrics-server/image: ""
