{{/* Names and selector labels match upstream's chart, so that an upgrade keeps the same objects. */}}

{{- define "metrics-server.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "metrics-server.fullname" -}}
{{- $name := include "metrics-server.name" . }}
{{- $derived := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) }}
{{- .Values.fullnameOverride | default $derived | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "metrics-server.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{- define "metrics-server.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (ternary (include "metrics-server.fullname" .) "default" (not (not .Values.serviceAccount.create))) }}
{{- end }}

{{- define "metrics-server.readerRole" -}}
system:{{ include "metrics-server.name" . }}-aggregated-reader
{{- end }}

{{- define "metrics-server.selector" -}}
app.kubernetes.io/name: {{ include "metrics-server.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes a list of maps, of which later ones win. Quotes the values, which YAML may have read as numbers or booleans. */}}
{{- define "metrics-server.stringMap" -}}
{{- $all := dict }}
{{- range . }}
{{- range $key, $value := . }}
{{- if and (kindIs "float64" $value) (eq $value (floor $value)) }}{{ $value = int64 $value }}{{ end }}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $all $key (toString $value) }}{{ end }}
{{- end }}
{{- end }}
{{- toYaml $all }}
{{- end }}

{{/* Takes (list $ extraLabels). */}}
{{- define "metrics-server.labels" -}}
{{- $root := first . }}
{{- $own := dict "app.kubernetes.io/managed-by" $root.Release.Service "app.kubernetes.io/version" $root.Chart.AppVersion "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_") }}
{{- include "metrics-server.stringMap" (list $own $root.Values.commonLabels (last .) (include "metrics-server.selector" $root | fromYaml)) }}
{{- end }}

{{/*
Takes a dict of root and, optionally, name, suffix, namespace, clusterWide, labels, annotations and pruneLast.
With pruneLast, Argo CD deletes the object only after the pods that need it have been replaced.
*/}}
{{- define "metrics-server.metadata" -}}
metadata:
  name: {{ .name | default (print (include "metrics-server.fullname" .root) (.suffix | default "")) | quote }}
  {{- if not .clusterWide }}
  namespace: {{ .namespace | default (include "metrics-server.namespace" .root) | quote }}
  {{- end }}
  labels:
    {{- include "metrics-server.labels" (list .root .labels) | nindent 4 }}
  {{- $annotations := .pruneLast | empty | ternary .annotations (dict "argocd.argoproj.io/sync-options" "PruneLast=true") }}
  {{- with $annotations }}
  annotations:
    {{- include "metrics-server.stringMap" (list .) | nindent 4 }}
  {{- end }}
{{- end }}

{{/* Binds the role of the same name. Takes a dict of root, name and, optionally, clusterWide, pruneLast and account. */}}
{{- define "metrics-server.binding" -}}
{{- $role := .clusterWide | default false | ternary "ClusterRole" "Role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
{{ include "metrics-server.metadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: {{ quote .name }}}
subjects:
  - kind: ServiceAccount
    name: {{ .account | default (include "metrics-server.serviceAccount" .root) | quote }}
    namespace: {{ include "metrics-server.namespace" .root | quote }}
{{- end }}
