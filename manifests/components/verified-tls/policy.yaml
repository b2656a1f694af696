# RBAC cannot limit a Secret's type, and one of the type kubernetes.io/service-account-token
# would be filled with a token of any account in the namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: metrics-server-tls
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], resourceNames: [metrics-server-tls], operations: [CREATE]}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: kube-system}
  validations:
    - expression: object.type == 'Opaque'
      message: the metrics server's Secret must be of the type Opaque
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: metrics-server-tls
spec: {policyName: metrics-server-tls, validationActions: [Deny]}
