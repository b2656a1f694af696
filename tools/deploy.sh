#!/bin/sh
# Installs or updates the server in kubectl's current cluster. Run by `make deploy`.
#
#   IMAGE    the image to run (required)
#   VARIANT  names from manifests/components, separated by commas
#   ARGS     more flags for the server, separated by spaces
#   TIMEOUT  how long to wait for each step (default 5m)
#
# An APIService with nothing behind it blocks every namespace deletion, so they
# are registered only after the rollout, and withdrawn before it. The files in
# deploy/ are its other parts.
set -euf

tools=$(dirname -- "$0")
manifests=$tools/../manifests
timeout=${TIMEOUT:-5m}
variants=$(printf %s "${VARIANT:-}" | tr , ' ')
our_service=kube-system/metrics-server

fail() {
	printf 'deploy: %s\n' "$1" >&2
	exit 1
}

# live KIND/NAME JSONPATH prints a field of an object, or nothing if there is none.
live() {
	kubectl --namespace kube-system get "$1" --ignore-not-found --output "jsonpath=$2"
}

provider_of() {
	live "apiservice/$1" '{.spec.service.namespace}{"/"}{.spec.service.name}'
}

wants() {
	case " $variants " in *" $1 "*) return 0 ;; esac
	return 1
}

check_input() {
	case ${IMAGE:-} in
	'') fail 'name the image: make deploy IMAGE=registry.example.com/metrics-server:TAG
Build and push one with: make image IMAGE=registry.example.com/metrics-server:TAG' ;;
	*://* | *[!A-Za-z0-9._:/@-]*) fail "IMAGE is not an image reference: $IMAGE" ;;
	esac
	# shellcheck disable=SC2012 # The names are our own.
	known=$(ls "$manifests/components" | tr '\n' ' ')
	for variant in $variants; do
		case " $known" in
		*" $variant "*) ;;
		*) fail "unknown VARIANT $variant; choose from: $known" ;;
		esac
	done
	if wants cert-manager && wants verified-tls; then fail 'choose one of cert-manager and verified-tls'; fi
	for flag in ${ARGS:-}; do
		case $flag in
		-*) ;;
		*) fail "ARGS holds $flag, which is not a flag; write each as --name=value" ;;
		esac
	done
	command -v kubectl >/dev/null || fail 'kubectl is not on PATH'
}

# render writes workload.yaml and apiservices.yaml, working on a copy of the manifests.
render() {
	cp -R "$manifests" "$work/manifests"
	{
		echo 'resources: [manifests/base]'
		echo 'components:'
		# cert-manager and migration come last, because they patch the APIServices that the others add.
		for variant in $(echo "$known" | sed 's/cert-manager//; s/migration//') cert-manager migration; do
			if wants "$variant"; then echo "- manifests/components/$variant"; fi
		done
		echo 'patches:'
		echo '- target: {kind: Deployment, name: metrics-server}'
		echo '  patch: |'
		echo "    - {op: replace, path: /spec/template/spec/containers/0/image, value: '$IMAGE'}"
		carry_over
		for flag in ${ARGS:-}; do
			printf "    - {op: add, path: /spec/template/spec/containers/0/args/-, value: '%s'}\n" \
				"$(printf %s "$flag" | sed "s/'/''/g")"
		done
	} >"$work/kustomization.yaml"
	kubectl kustomize "$work" >"$work/all.yaml"
	(cd "$work" && awk '
		function flush() { printf "---\n%s", object >(api ? "apiservices.yaml" : "workload.yaml"); object = ""; api = 0 }
		/^---$/ { flush(); next }
		/^kind: APIService$/ { api = 1 }
		{ object = object $0 "\n" }
		END { flush() }' all.yaml)
}

check_access() {
	kubectl get --raw /version >/dev/null || fail 'cannot reach the cluster; check KUBECONFIG and the current context'
	if wants cert-manager && ! kubectl get --raw /apis/cert-manager.io/v1 >/dev/null 2>&1; then
		fail 'VARIANT=cert-manager needs cert-manager, which this cluster does not have'
	fi
}

# check_cluster stops, before anything is changed, where applying would break what is there.
check_cluster() {
	refuse_managed --filename "$work/all.yaml"
	selector=$(live deployment/metrics-server '{.spec.selector.matchLabels}')
	case $selector in
	'' | '{"k8s-app":"metrics-server"}') ;;
	*) fail "the Deployment $our_service selects $selector, which cannot be changed.
If Helm installed it, upgrade it with charts/metrics-server: see docs/replacing-upstream.md" ;;
	esac
	refuse_other_pods
	apiservices=$(sed -n 's/^  name: //p' "$work/apiservices.yaml")
	for name in $apiservices; do
		provider=$(provider_of "$name")
		case $provider in
		'' | "$our_service") ;;
		*) fail "the APIService $name belongs to the Service $provider, and a cluster can have only one provider of it.
$turn_theirs_off" ;;
		esac
	done
	if ! wants cert-manager && ! wants verified-tls && ! installed "$pod/containers/0/args" | grep -q -e --tls-secret &&
		[ -n "$(live apiservice/v1beta1.metrics.k8s.io '{.spec.caBundle}')" ]; then
		fail 'kube-apiserver verifies the installed server against a CA that is not its own. To replace that, add
VARIANT=verified-tls. To keep it, add VARIANT=cert-manager, or apply a kustomization: see docs/certificate.md'
	fi
	kubectl apply --dry-run=server --filename "$work/all.yaml" >/dev/null || fail 'the cluster refuses the manifests; nothing was changed'
}

# withdraw APISERVICE... deletes those that are ours.
withdraw() {
	for name; do
		if [ "$(provider_of "$name")" = "$our_service" ]; then kubectl delete apiservice "$name"; fi
	done
}

# add_ca_bundle follows the rollout. One write then ends any skipping and sets the CA, so no request comes in between.
# As a part of what was applied, the CA is also kubectl's to remove when upstream's manifests are applied again.
add_ca_bundle() {
	bundle=$(live secret/metrics-server-tls '{.data.ca\.crt}')
	[ -n "$bundle" ] || fail 'the server has put no CA in the Secret metrics-server-tls; see docs/certificate.md'
	awk -v bundle="$bundle" '{ print } /^spec:$/ { print "  caBundle: " bundle "\n  insecureSkipTLSVerify: false" }' \
		"$work/apiservices.yaml" >"$work/verified.yaml"
	mv "$work/verified.yaml" "$work/apiservices.yaml"
}

show_pods() {
	kubectl --namespace kube-system get pods --selector k8s-app=metrics-server --output wide || true
	kubectl --namespace kube-system logs --selector k8s-app=metrics-server --prefix --ignore-errors --tail 15 || true
}

# shellcheck source=/dev/null
for part in owners carry-over check-values; do . "$tools/deploy/$part.sh"; done

check_input
check_access
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
render
check_cluster
note_dropped_settings
note_low_memory_limit

wants custom-metrics || withdraw v1beta1.custom.metrics.k8s.io v1beta2.custom.metrics.k8s.io
wants external-metrics || withdraw v1beta1.external.metrics.k8s.io
if ! "$tools/hand-over.sh" "$our_service" kubectl apply --filename "$work/workload.yaml"; then
	show_pods >&2
	fail "the new pods were not ready within $timeout; any old ones keep serving, and no APIService was added.
Check that the nodes can pull $IMAGE. For errors about certificates, see docs/kubelet-certificates.md.
For the cause, run: metrics-server doctor"
fi

wants cert-manager || wants migration || add_ca_bundle
kubectl apply --filename "$work/apiservices.yaml"
if ! kubectl wait --filename "$work/apiservices.yaml" --for condition=Available --timeout "$timeout"; then
	kubectl get --filename "$work/apiservices.yaml" --output 'custom-columns=NAME:.metadata.name,WHY:.status.conditions[0].message' >&2 || true
	fail 'the server is ready, but kube-apiserver cannot use it. Namespaces cannot be deleted until it can,
or until these APIServices are removed. See "Network" in docs/installation.md'
fi
check_values
