{{- /* `helm test` runs the doctor as a reader of metrics. */}}
{{- if and .Values.rbac.create .Values.apiService.create (ne (toString (.Values.tests).enabled) "false") }}
{{- $name := print (include "metrics-server.fullname" . | trunc 58 | trimSuffix "-") "-test" }}
{{- $namespace := include "metrics-server.namespace" . }}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
apiVersion: v1
kind: ServiceAccount
{{ include "metrics-server.metadata" (dict "root" . "name" $name "annotations" $hook) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "metrics-server.metadata" (dict "root" . "name" $name "annotations" $hook "clusterWide" true) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "metrics-server.readerRole" . | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $name }}, namespace: {{ quote $namespace }}}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $namespace }}
  # Not the server's labels, or the Service would select it.
  labels:
    app.kubernetes.io/name: {{ quote $name }}
  annotations:
    helm.sh/hook: test
    {{- /* An uninstall leaves hooks behind. But an older Helm would delete the pod before --logs has read it. */}}
    helm.sh/hook-delete-policy: before-hook-creation{{ if semverCompare ">=4.2.0-0" .Capabilities.HelmVersion.Version }},hook-succeeded,hook-failed{{ end }}
spec:
  restartPolicy: Never
  serviceAccountName: {{ quote $name }}
  {{- range $field := list "imagePullSecrets" "tolerations" }}
  {{- with index $.Values $field }}
  {{- toYaml (dict $field .) | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- with .Values.nodeSelector }}
  nodeSelector:
    {{- include "metrics-server.stringMap" (list .) | nindent 4 }}
  {{- end }}
  {{- with .Values.podSecurityContext }}
  securityContext:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  containers:
    - name: doctor
      image: {{ include "metrics-server.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy | default "IfNotPresent" }}
      args: [doctor, --after-install, --wait=1m]
      {{- with .Values.securityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
