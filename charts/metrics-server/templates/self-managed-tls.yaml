{{- if eq .Values.tls.type "self-managed" }}
{{- $name := print (include "metrics-server.fullname" .) "-tls" }}
{{- $role := printf "system:%s-ca-bundle" (include "metrics-server.fullname" .) }}
# The server fills it in. Applying this again leaves the data alone.
apiVersion: v1
kind: Secret
{{ include "metrics-server.metadata" (dict "root" . "name" $name) }}
type: Opaque
{{- if .Values.rbac.create }}
{{- $hasPolicies := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- if $hasPolicies }}
---
# RBAC cannot limit a Secret's type, and one of the type kubernetes.io/service-account-token
# would be filled with a token of any account in the namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "metrics-server.metadata" (dict "root" . "name" $name "clusterWide" true) }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], resourceNames: [{{ quote $name }}], operations: [CREATE]}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ include "metrics-server.namespace" . | quote }}}
  validations:
    - expression: object.type == 'Opaque'
      message: the metrics server's Secret must be of the type Opaque
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "metrics-server.metadata" (dict "root" . "name" $name "clusterWide" true) }}
spec: {policyName: {{ quote $name }}, validationActions: [Deny]}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "metrics-server.metadata" (dict "root" . "name" $name) }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, {{ if $hasPolicies }}create, {{ end }}update, patch]
    resourceNames: [{{ quote $name }}]
---
{{ include "metrics-server.binding" (dict "root" . "name" $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "metrics-server.metadata" (dict "root" . "name" $role "clusterWide" true) }}
rules:
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [get, list, watch, patch]
    resourceNames:
      - v1beta1.metrics.k8s.io
      - v1.metrics.k8s.io
      {{- range $name, $_ := include "metrics-server.optionalAPIs" . | fromYaml }}
      - {{ $name }}
      {{- end }}
---
{{ include "metrics-server.binding" (dict "root" . "name" $role "clusterWide" true) }}
{{- end }}
{{- end }}
