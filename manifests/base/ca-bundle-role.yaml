# Left out of the output, unless the component verified-tls removes the annotation.
# It is here so that the components before that one can add their APIServices.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system:metrics-server-ca-bundle
  annotations:
    config.kubernetes.io/local-config: "true"
rules:
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [get, list, watch, patch]
    resourceNames: [v1beta1.metrics.k8s.io, v1.metrics.k8s.io]
