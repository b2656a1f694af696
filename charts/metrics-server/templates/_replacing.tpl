{{/*
For replacing upstream's release. `helm upgrade --reuse-values` brings none of
this chart's defaults, which is why templates read new values as (.Values.x).y.
*/}}

{{- define "metrics-server.image" -}}
{{- $image := .Values.image }}
{{- $advice := "add --set image.reference=registry.example.com/metrics-server:TAG, naming an image that you pushed with `make image IMAGE=...`" }}
{{- if $image.reference }}
{{- $image.reference }}
{{- else if not $image.repository }}
{{- required (print "no image is named: " $advice) "" }}
{{- else if hasSuffix "/metrics-server/metrics-server" $image.repository }}
{{- fail (printf "image.repository is %s, which is upstream's image: %s" $image.repository $advice) }}
{{- else if contains "@" $image.repository }}
{{- $image.repository }}
{{- else }}
{{- $tag := required "image.repository needs image.tag" $image.tag }}
{{- printf "%s:%s" $image.repository (kindIs "string" $tag | ternary $tag (int64 $tag | toString)) }}
{{- end }}
{{- end }}

{{/*
Not empty while pods that are not ours may be behind the Service. They serve
only v1beta1; any other APIService would be unavailable, which blocks every
namespace deletion for as long as the rollout lasts or is stuck.
*/}}
{{- define "metrics-server.upstreamMayBeServing" -}}
{{- if .Values.apiService.create }}
{{- with lookup "apps/v1" "Deployment" (include "metrics-server.namespace" .) (include "metrics-server.fullname" .) }}
{{- $ours := hasKey (.metadata.annotations | default dict) "metrics-server/api-versions" }}
{{- $rolledOut := and (eq (int .status.observedGeneration) (int .metadata.generation)) (eq (int .status.updatedReplicas) (int .status.replicas)) }}
{{- $registered := lookup "apiregistration.k8s.io/v1" "APIService" "" "v1.metrics.k8s.io" }}
{{- if not (and $ours (or $rolledOut $registered)) }}true{{ end }}
{{- end }}
{{- end }}
{{- end }}
