{{- if include "metrics-server.kubeletToken" . }}
{{- $name := print (include "metrics-server.fullname" .) "-kubelet" }}
apiVersion: v1
kind: ServiceAccount
{{ include "metrics-server.metadata" (dict "root" . "pruneLast" true "name" $name) }}
automountServiceAccountToken: false
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "metrics-server.metadata" (dict "root" . "pruneLast" true "name" (print "system:" $name) "clusterWide" true) }}
rules:
  - apiGroups: [""]
    resources: [nodes/metrics, nodes/stats]
    verbs: [get]
---
{{ include "metrics-server.binding" (dict "root" . "pruneLast" true "name" (print "system:" $name) "clusterWide" true "account" $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "metrics-server.metadata" (dict "root" . "pruneLast" true "name" (print $name "-token")) }}
rules:
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
    resourceNames: [{{ quote $name }}]
---
{{ include "metrics-server.binding" (dict "root" . "pruneLast" true "name" (print $name "-token")) }}
{{- end }}
{{- end }}
