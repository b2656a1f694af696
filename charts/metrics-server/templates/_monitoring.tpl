{{/* The labels that the Prometheus Operator gives to the series of this release. */}}
{{- define "metrics-server.target" -}}
{{ printf "namespace=%q,service=%q" (include "metrics-server.namespace" .) (include "metrics-server.fullname" .) }}
{{- end }}
