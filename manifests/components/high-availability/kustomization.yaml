# Two replicas, on different nodes and in different zones where there are any.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - disruption-budget.yaml
patches:
  - path: deployment.yaml
