# Serves custom.metrics.k8s.io. A cluster can have only one provider of it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - apiservices.yaml
patches:
  - target: {kind: Deployment, name: metrics-server}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --enable-custom-metrics}
