# shellcheck shell=sh
# Part of tools/deploy.sh: what an installed server's Deployment hands on, and what it does not.

pod=/spec/template/spec

installed() {
	live deployment/metrics-server "{$(printf %s "$1" | sed 's,/0,[0],g; s,/,.,g')}"
}

# carry POINTER prints a patch that keeps a field of the installed Deployment, if that is set.
carry() {
	value=$(installed "$1")
	case $value in
	'' | '{}' | '[]') return ;;
	[[{]* | true) ;;
	*) value="'$value'" ;;
	esac
	printf '    - {op: add, path: %s, value: %s}\n' "$1" "$value"
}

carry_over() {
	for field in tolerations nodeSelector affinity topologySpreadConstraints priorityClassName imagePullSecrets containers/0/resources; do
		carry "$pod/$field"
	done
	[ "$(installed "$pod/schedulerName")" = default-scheduler ] || carry "$pod/schedulerName"
	on_host=$(installed "$pod/hostNetwork")
	if [ "$on_host" = true ]; then
		# Where the control plane cannot reach pods, this is all that makes the API work.
		for field in hostNetwork dnsPolicy containers/0/ports; do carry "$pod/$field"; done
		printf "    - {op: replace, path: $pod/containers/0/args/0, value: --secure-port=%s}\n" "$(installed "$pod/containers/0/ports/0/containerPort")"
	fi
	# Pods that repel their like, or share a host port, need a strategy that lets an old one go first.
	if [ "$on_host" = true ] || [ -n "$(installed "$pod/affinity/podAntiAffinity")" ]; then carry /spec/strategy; fi
}

# settings KUBECTL-ARGUMENT... prints a Deployment's settings, one a line: a name, a tab and the value.
settings() {
	# shellcheck disable=SC2016 # The variables are the template's.
	kubectl --namespace kube-system "$@" --output 'go-template=
{{- define "all" }}{{ if eq .kind "Deployment" }}
{{- range $k, $v := .metadata.labels }}{{ printf "the label %s\t%q\n" $k $v }}{{ end }}
{{- range $k, $v := .metadata.annotations }}{{ printf "the annotation %s\t%q\n" $k $v }}{{ end }}
{{- range $k, $v := .spec }}{{ if ne $k "template" }}{{ printf "%s\t%q\n" $k (print $v) }}{{ end }}{{ end }}
{{- range $k, $v := .spec.template.metadata.labels }}{{ printf "the pod label %s\t%q\n" $k $v }}{{ end }}
{{- range $k, $v := .spec.template.metadata.annotations }}{{ printf "the pod annotation %s\t%q\n" $k $v }}{{ end }}
{{- range $k, $v := .spec.template.spec }}{{ if and (ne $k "containers") (ne $k "volumes") }}{{ printf "%s\t%q\n" $k (print $v) }}{{ end }}{{ end }}
{{- range .spec.template.spec.volumes }}{{ if not (eq (print .emptyDir) "map[]") }}{{ printf "the volume %s\t%q\n" .name (print .) }}{{ end }}{{ end }}
{{- range .spec.template.spec.containers }}{{ if ne .name "metrics-server" }}{{ printf "the container %s\t\n" .name }}{{ else }}
{{- range .env }}{{ printf "the variable %s\t%q\n" .name (print .) }}{{ end }}
{{- range .volumeMounts }}{{ printf "the mount %s\t\n" .mountPath }}{{ end }}
{{- range $k, $v := . }}{{ if not (eq $k "image" "args" "env" "volumeMounts") }}{{ printf "%s\t%q\n" $k (print $v) }}{{ end }}{{ end }}
{{- end }}{{ end }}{{ end }}{{ end }}
{{- if .items }}{{ range .items }}{{ template "all" . }}{{ end }}{{ else }}{{ template "all" . }}{{ end }}'
}

note_dropped_settings() {
	[ -n "$(installed /metadata/name)" ] || return 0
	sed -n "s/^ *- '\{0,1\}\(-.*[^']\)'\{0,1\}\$/\1/p" "$work/workload.yaml" >"$work/flags"
	for flag in $(live deployment/metrics-server '{.spec.template.spec.containers[0].args[*]}'); do
		if grep -qxF -e "$flag" "$work/flags"; then continue; fi
		# A component's flag needs its other objects too.
		way='pass it in ARGS'
		for variant in $known; do
			if grep -qF -e "value: $flag}" "$manifests/components/$variant/kustomization.yaml"; then way="add $variant to VARIANT"; fi
		done
		echo "Note: the installed server's $flag is dropped; $way to keep it."
	done
	if [ "$(installed /spec/replicas)" -gt 1 ] && ! wants high-availability; then
		echo "Note: $(installed /spec/replicas) replicas are installed; VARIANT=high-availability keeps two."
	fi
	if ! wants high-availability && [ -n "$(live poddisruptionbudget/metrics-server '{.metadata.name}')" ]; then
		echo 'Note: the PodDisruptionBudget metrics-server stays, and with one replica it blocks draining a node.'
	fi
	settings get deployment/metrics-server >"$work/before"
	settings apply --dry-run=server --filename "$work/workload.yaml" >"$work/after"
	# Values are not shown, since some are secret.
	lost=$(grep -vxFf "$work/after" "$work/before" | cut -f 1 | grep -v -e kubernetes.io/last-applied -e kubernetes.io/revision | paste -sd , - | sed 's/,/, /g')
	[ -z "$lost" ] || echo "Note: these settings are replaced or removed: $lost. To keep any, write a kustomization: see docs/replacing-upstream.md"
}

# note_low_memory_limit uses the rule in docs/performance.md.
note_low_memory_limit() {
	limit=$(installed "$pod/containers/0/resources/limits/memory")
	[ -n "$limit" ] || return 0
	nodes=$(kubectl get nodes --output name | wc -l)
	pods=$(kubectl get pods --all-namespaces --field-selector status.phase=Running --no-headers 2>/dev/null | wc -l)
	awk -v limit="$limit" -v nodes="$nodes" -v pods="$pods" 'BEGIN {
		unit = limit; sub(/^[0-9.]+/, "", unit)
		bytes = unit == "m" ? limit / 1000 : limit * (unit ~ /i$/ ? 1024 : 1000) ^ (unit == "" ? 0 : index("KMGTPE", toupper(substr(unit, 1, 1))))
		need = int(64 + (60 * nodes + 1.5 * pods) / 1024)
		if (bytes < need * 1024 * 1024)
			printf "Warning: the memory limit of %s is kept, and is too low: %d nodes and %d pods need %dMi.\nRaise it with: kubectl --namespace kube-system set resources deployment/metrics-server --limits=memory=%dMi\n", limit, nodes, pods, need, 2 * need
	}'
}
