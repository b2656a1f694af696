{{- if .Values.apiService.create }}
{{- include "metrics-server.refuseOtherProviders" . }}
{{- $names := list "v1beta1.metrics.k8s.io" }}
{{- if not (include "metrics-server.upstreamMayBeServing" .) }}
{{- if not (.Values.migration).enabled }}{{ $names = append $names "v1.metrics.k8s.io" }}{{ end }}
{{- $names = concat $names (include "metrics-server.optionalAPIs" . | fromYamlArray) }}
{{- end }}
{{- $caBundle := include "metrics-server.caBundle" . }}
{{- $skipVerification := include "metrics-server.skipsVerification" . }}
{{- $holdsBundle := include "metrics-server.releaseHoldsBundle" . }}

{{- /* A Flux Kustomization then replaces the APIService if it cannot patch it, as when going back to upstream. */}}
{{- $annotations := dict "kustomize.toolkit.fluxcd.io/force" "enabled" }}
{{- if $holdsBundle }}
{{- $_ := set $annotations "metrics-server/ca-bundle" "server-and-release" }}
{{- /* The release's copy is out of date after a rotation, and Flux must not put it back. */}}
{{- $_ := set $annotations "helm.toolkit.fluxcd.io/driftDetection" "disabled" }}
{{- else if eq (include "metrics-server.tlsType" .) "self-managed" }}
{{- $_ := set $annotations "metrics-server/ca-bundle" "server" }}
{{- else if and (include "metrics-server.caInjected" .) (not $skipVerification) }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" (include "metrics-server.namespace" .) (include "metrics-server.tlsSecret" .)) }}
{{- end }}
{{- $annotations = merge $annotations (.Values.apiService.annotations | default dict) }}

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
  {{- /* kube-apiserver refuses these two fields together. So the one that goes is named too, whoever set it. */}}
  {{- if $skipVerification }}
  insecureSkipTLSVerify: true
  caBundle: null
  {{- else }}
  {{- if $live.insecureSkipTLSVerify }}
  insecureSkipTLSVerify: false
  {{- end }}
  {{- if $caBundle }}
  caBundle: {{ b64enc $caBundle }}
  {{- else if $holdsBundle }}
  {{- with $live.caBundle | default (include "metrics-server.storedCAs" $) }}
  caBundle: {{ . }}
  {{- end }}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
