# The names, selectors and ports are those of kubernetes-sigs/metrics-server,
# so that applying this over it is an ordinary rolling update. Do not apply it as it is:
# the image is a placeholder, and an API that never comes up blocks the deletion of namespaces.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
  - kubelet-token.yaml
  - serving-certificate.yaml
  - deployment.yaml
  - service.yaml
  - apiservices.yaml
labels:
  - pairs:
      k8s-app: metrics-server
