# shellcheck shell=sh
# Part of tools/deploy.sh: refuses a server that someone else runs, and would put back.

turn_theirs_off='Turn theirs off first, and see "Distributions" in docs/installation.md:
  k3s       start every server with --disable=metrics-server
  RKE2      add rke2-metrics-server to disable in /etc/rancher/rke2/config.yaml
  minikube  minikube addons disable metrics-server
  AKS, GKE  it cannot be turned off; keep theirs'

# refuse_managed KUBECTL-ARGUMENT... stops if a distribution reconciles one of those objects.
refuse_managed() {
	# shellcheck disable=SC2016 # The variables are the template's.
	marks=$(kubectl get "$@" --ignore-not-found --output 'go-template=
{{- define "marks" }}{{ $object := print .kind "/" .metadata.name }}
{{- range $k, $v := .metadata.labels }}{{ printf "%s has %s=%s\n" $object $k $v }}{{ end }}
{{- range $k, $v := .metadata.annotations }}{{ printf "%s has %s\n" $object $k }}{{ end }}{{ end }}
{{- if .items }}{{ range .items }}{{ template "marks" . }}{{ end }}{{ else }}{{ template "marks" . }}{{ end }}')
	mark=$(printf '%s\n' "$marks" | grep -e ' addonmanager\.kubernetes\.io/mode=Reconcile$' -e ' objectset\.rio\.cattle\.io/' | head -n 1)
	[ -z "$mark" ] || fail "$mark: the cluster's distribution runs its own server, and would put it back. Nothing was changed.
$turn_theirs_off"
}

# refuse_other_pods stops if the Service sends requests to pods that a rollout would not replace.
refuse_other_pods() {
	selector=$(live service/metrics-server '{.spec.selector}')
	others=$(kubectl --namespace kube-system get pods --selector k8s-app=metrics-server \
		--output 'jsonpath={range .items[*]}{.metadata.name} {.metadata.ownerReferences[0].name} metrics-server-{.metadata.labels.pod-template-hash}{"\n"}{end}' |
		awk '$2 != $3 { print $1; exit }')
	case $selector in
	'' | '{"k8s-app":"metrics-server"}') [ -n "$others" ] || return 0 ;;
	*) others=$selector ;;
	esac
	fail "the Service $our_service selects other pods than those of the Deployment metrics-server ($others). Nothing was changed.
$turn_theirs_off"
}
