{{- if .Values.apiService.create }}
{{- $names := list "v1beta1.metrics.k8s.io" }}
{{- $waiting := include "metrics-server.waitingAPIs" . | fromYamlArray }}
{{- if not (include "metrics-server.upstreamMayBeServing" .) }}
{{- if not (.Values.migration).enabled }}{{ $names = append $names "v1.metrics.k8s.io" }}{{ end }}
{{- range $name, $_ := include "metrics-server.optionalAPIs" . | fromYaml }}
{{- if not (has $name $waiting) }}{{ $names = append $names $name }}{{ end }}
{{- end }}
{{- end }}
{{- $caBundle := include "metrics-server.caBundle" . }}
{{- $skipVerification := include "metrics-server.skipsVerification" . }}
{{- $annotations := deepCopy (.Values.apiService.annotations | default dict) }}
{{- if and (include "metrics-server.caInjected" .) (not $skipVerification) }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" (include "metrics-server.namespace" .) (include "metrics-server.tlsSecret" .)) }}
{{- end }}
{{- range $name := $names }}
{{- $live := (lookup "apiregistration.k8s.io/v1" "APIService" "" $name).spec | default dict }}
{{- $parts := splitn "." 2 $name }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
{{ include "metrics-server.metadata" (dict "root" $ "name" $name "clusterWide" true "annotations" $annotations) }}
spec:
  group: {{ $parts._1 }}
  version: {{ $parts._0 }}
  groupPriorityMinimum: 100
  versionPriority: 100
  service:
    name: {{ include "metrics-server.fullname" $ | quote }}
    namespace: {{ include "metrics-server.namespace" $ | quote }}
    port: {{ int $.Values.service.port }}
  {{- /* kube-apiserver refuses a caBundle beside the skipping, so whichever goes is named too, whoever set it. */}}
  {{- if $skipVerification }}
  insecureSkipTLSVerify: true
  {{- if $live }}
  caBundle: ""
  {{- end }}
  {{- else }}
  {{- if $live.insecureSkipTLSVerify }}
  insecureSkipTLSVerify: false
  {{- end }}
  {{- if $caBundle }}
  caBundle: {{ b64enc $caBundle }}
  {{- else if eq (include "metrics-server.tlsType" $) "self-managed" }}
  {{- /* The server would set it a moment later, and requests would fail in between. */}}
  {{- with $live.caBundle | default (include "metrics-server.storedCAs" $) }}
  caBundle: {{ . }}
  {{- end }}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
