# The names, selectors and ports are those of kubernetes-sigs/metrics-server,
# so that applying this over it is an ordinary rolling update.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
  - ca-bundle-role.yaml
  - deployment.yaml
  - service.yaml
  - apiservices.yaml
labels:
  - pairs:
      k8s-app: metrics-server
