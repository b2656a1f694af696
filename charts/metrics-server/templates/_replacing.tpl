{{/*
For replacing upstream's release. `helm upgrade --reuse-values` brings none of
this chart's defaults, which is why templates read new values as (.Values.x).y.
*/}}

{{/* A mirror may have any name, but keeps the tag: a 0.x release that is later than this chart's own. */}}
{{- define "metrics-server.isUpstreamImage" -}}
{{- $names := `(^|/)(metrics-server/metrics-server|bitnami[a-z]*/metrics-server|mirrored-metrics-server|(hardened-)?k8s-metrics-server)(@|$)` }}
{{- $minor := regexFind `^v?0\.[0-9]+\.` (toString .Values.image.tag) | trimPrefix "v" | trimPrefix "0." | trimSuffix "." | atoi }}
{{- $own := semver .Chart.Version }}
{{- if or (regexMatch $names (toString .Values.image.repository)) (and (eq (int $own.Major) 0) (gt $minor (int $own.Minor))) }}true{{ end }}
{{- end }}

{{/* The values win over the image that a published chart names, which has the form REPOSITORY:TAG@DIGEST. */}}
{{- define "metrics-server.image" -}}
{{- $image := .Values.image }}
{{- $published := get (.Chart.Annotations | default dict | toJson | fromJson) "metrics-server/image" }}
{{- $publishedTag := regexFind ":[^:/@]+@.*$" $published }}
{{- $repository := $image.repository | default (trimSuffix $publishedTag $published) }}
{{- $tag := $image.tag | default (trimPrefix ":" $publishedTag) }}
{{- if $image.reference }}
{{- $image.reference }}
{{- else if not $repository }}
{{- required "no image is named: install a published chart, or add --set image.reference=IMAGE. See docs/installation.md" "" }}
{{- else if include "metrics-server.isUpstreamImage" . }}
{{- $advice := $published | empty | ternary "Add --set image.reference=IMAGE" "Add --set image.repository=,image.tag= to run this chart's image" }}
{{- fail (printf "image.repository and image.tag name %s:%v, which is upstream's image by its name or version. %s" $repository $image.tag $advice) }}
{{- else if contains "@" $repository }}
{{- $repository }}
{{- else }}
{{- $tag = required "image.repository needs image.tag" $tag }}
{{- printf "%s:%s" $repository (kindIs "string" $tag | ternary $tag (int64 $tag | toString)) }}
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

{{/* Takes (list $ flag). Not empty if there is a Deployment, and it has not rolled out with that flag. */}}
{{- define "metrics-server.somePodLacks" -}}
{{- $flag := last . }}
{{- with lookup "apps/v1" "Deployment" (include "metrics-server.namespace" (first .)) (include "metrics-server.fullname" (first .)) }}
{{- $enabled := has $flag ((first .spec.template.spec.containers).args | default list) }}
{{- $rolledOut := and (eq (int .status.observedGeneration) (int .metadata.generation)) (eq (int .status.updatedReplicas) (int .status.replicas)) (gt (int .status.availableReplicas) 0) }}
{{- if not (and $enabled $rolledOut) }}true{{ end }}
{{- end }}
{{- end }}

{{/* The APIServices of the optional APIs that are on, as a YAML list. */}}
{{- define "metrics-server.optionalAPIs" -}}
{{- if (.Values.customMetrics).enabled }}
- v1beta1.custom.metrics.k8s.io
- v1beta2.custom.metrics.k8s.io
{{- end }}
{{- if (.Values.externalMetrics).enabled }}
- v1beta1.external.metrics.k8s.io
{{- end }}
{{- end }}

{{/* Fails if an optional API that is on has another provider. */}}
{{- define "metrics-server.refuseOtherProviders" -}}
{{- $ours := printf "%s/%s" (include "metrics-server.namespace" .) (include "metrics-server.fullname" .) }}
{{- range $name := include "metrics-server.optionalAPIs" . | fromYamlArray }}
{{- with lookup "apiregistration.k8s.io/v1" "APIService" "" $name }}
{{- $provider := printf "%v/%v" (.spec.service).namespace (.spec.service).name }}
{{- if and (ne $provider $ours) (ne (dig "metadata" "annotations" "meta.helm.sh/release-name" "" .) $.Release.Name) }}
{{- fail (printf "the APIService %s belongs to the Service %s, and a cluster can have only one provider of it" $name $provider) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/*
Not empty if there is to be a ServiceMonitor. As in upstream's chart, that takes
metrics.enabled too, unless a value of this chart's own asks for it.
*/}}
{{- define "metrics-server.monitored" -}}
{{- if .Values.serviceMonitor.enabled }}
{{- if or .Values.metrics.enabled .Values.serviceMonitor.withToken (.Values.prometheusRule).enabled }}true
{{- end }}
{{- end }}
{{- end }}

{{/* Fails where the cluster's distribution runs its own server, and would put it back. */}}
{{- define "metrics-server.refuseDistribution" -}}
{{- $namespace := include "metrics-server.namespace" . }}
{{- $name := include "metrics-server.fullname" . }}
{{- $objects := list (lookup "apps/v1" "Deployment" $namespace $name) (lookup "v1" "Service" $namespace $name) }}
{{- if .Values.apiService.create }}
{{- $objects = append $objects (lookup "apiregistration.k8s.io/v1" "APIService" "" "v1beta1.metrics.k8s.io") }}
{{- end }}
{{- range $object := compact $objects }}
{{- $marks := merge dict ($object.metadata.labels | default dict) ($object.metadata.annotations | default dict) }}
{{- /* Rancher's Fleet marks the objects of its Helm releases in the same way. */}}
{{- if ne (get $marks "meta.helm.sh/release-name") $.Release.Name }}
{{- range $distribution := $.Files.Get "distributions.yaml" | fromYamlArray }}
{{- range $key, $value := $marks }}
{{- if or (eq (printf "%s=%s" $key $value) $distribution.mark) (hasPrefix $distribution.mark $key) }}
{{- fail (printf "%s/%s has %s: %s runs its own server, and would put it back. %s" $object.kind $object.metadata.name $key $distribution.name $distribution.turnOff) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Not empty if the memory limit is under what the smallest cluster needs. */}}
{{- define "metrics-server.lowMemoryLimit" -}}
{{- with ((.Values.resources).limits).memory }}
{{- $text := kindIs "string" . | ternary (toString .) (int64 . | toString) }}
{{- $units := dict "" 1 "k" 1000 "Ki" 1024 "M" 1000000 "Mi" 1048576 "G" 1000000000 "Gi" 1073741824 }}
{{- with get $units (regexReplaceAll "^[0-9.]+" $text "") }}
{{- if lt (mulf (regexFind "^[0-9.]+" $text) .) (mulf ($.Files.Get "sizing.yaml" | fromYaml).baseMi 1048576) }}{{ $text }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
