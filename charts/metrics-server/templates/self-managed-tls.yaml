{{- if eq (include "metrics-server.tlsType" .) "self-managed" }}
{{- $name := print (include "metrics-server.fullname" .) "-tls" }}
{{- $role := printf "system:%s-ca-bundle" (include "metrics-server.fullname" .) }}
# The server fills it in. Applying this again leaves the data alone.
apiVersion: v1
kind: Secret
{{ include "metrics-server.metadata" (dict "root" . "name" $name) }}
type: Opaque
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "metrics-server.metadata" (dict "root" . "name" $name) }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    # With create, the server could have this name filled with a token of any account in the namespace.
    verbs: [get, list, watch, update]
    resourceNames: [{{ quote $name }}]
---
{{ include "metrics-server.binding" (dict "root" . "name" $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "metrics-server.metadata" (dict "root" . "name" $role "clusterWide" true "pruneLast" true) }}
rules:
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [get, list, watch, patch]
    resourceNames:
      - v1beta1.metrics.k8s.io
      - v1.metrics.k8s.io
      {{- range $name := include "metrics-server.optionalAPIs" . | fromYamlArray }}
      - {{ $name }}
      {{- end }}
---
{{ include "metrics-server.binding" (dict "root" . "name" $role "clusterWide" true "pruneLast" true) }}
{{- end }}
{{- end }}
