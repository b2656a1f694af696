apiVersion: v2
name: metrics-server
description: Serves the Kubernetes resource metrics API for kubectl top and the autoscalers.
type: application
version: 0.2.0
# The Makefile takes the version of an untagged build from here.
appVersion: 0.2.0
keywords: [metrics, autoscaling]
