#!/bin/sh
# Runs a command that puts upstream back, and removes what would break it or outlast it.
#
#   tools/go-back.sh NAMESPACE/DEPLOYMENT COMMAND...
#   TIMEOUT  how long to wait for the rollout (default 5m)
#
# Upstream's pods sign their own certificate and serve only v1beta1. So a caBundle would fail every
# request, and any other APIService can block the deletion of namespaces.
set -euf

case "$#:${1:-}" in
[01]:*/*) echo 'go-back: name the command to run' >&2 && exit 1 ;;
*:?*/?*) ;;
*) echo 'usage: tools/go-back.sh NAMESPACE/DEPLOYMENT COMMAND...' >&2 && exit 1 ;;
esac
service=$1
namespace=${1%%/*}
name=${1#*/}
main=v1beta1.metrics.k8s.io
shift

kube() {
	kubectl --namespace "$namespace" "$@"
}

apiservices() {
	kubectl get apiservices --output \
		'jsonpath={range .items[*]}{.metadata.name} {.spec.service.namespace}/{.spec.service.name}{"\n"}{end}' |
		awk -v service="$service" '$2 == service { print $1 }'
}

keeps_certificate() {
	kube get "deployment/$name" --output 'jsonpath={.spec.template.spec.containers[*].args}' | grep -q -e --tls-secret
}

# set_verification SPEC leaves no owner in managedFields, with which Helm would conflict later.
set_verification() {
	kubectl patch apiservice "$main" --field-manager go-back --type merge --patch "{\"spec\": $1}"
	entry=$(kubectl get apiservice "$main" --show-managed-fields \
		--output 'jsonpath={range .metadata.managedFields[*]}{.manager}{"\n"}{end}' | awk '$0 == "go-back" { print NR - 1 }')
	[ -z "$entry" ] || kubectl patch apiservice "$main" --type json --patch "[
		{\"op\": \"test\", \"path\": \"/metadata/managedFields/$entry/manager\", \"value\": \"go-back\"},
		{\"op\": \"remove\", \"path\": \"/metadata/managedFields/$entry\"}]" >/dev/null
}

kube get "deployment/$name" >/dev/null
bundle=
if apiservices | grep -qxF "$main" && keeps_certificate; then
	bundle=$(kubectl get apiservice "$main" --output 'jsonpath={.spec.caBundle}')
	set_verification '{"caBundle": null, "insecureSkipTLSVerify": true}'
fi
status=0
"$@" || status=$?
if keeps_certificate; then
	[ -z "$bundle" ] || set_verification "{\"caBundle\": \"$bundle\", \"insecureSkipTLSVerify\": null}"
	echo "go-back: the Deployment $service still has --tls-secret, so nothing was removed" >&2
	exit 1
fi
[ "$status" = 0 ] || exit "$status"

for other in $(apiservices); do
	[ "$other" = "$main" ] || kubectl delete apiservice "$other" --ignore-not-found
done
kube rollout status "deployment/$name" --timeout "${TIMEOUT:-5m}"
# Helm has removed these already. The pods' Leases go with them.
kube delete --ignore-not-found "secret/$name-tls" "serviceaccount/$name-kubelet"
kube delete --ignore-not-found rolebinding,role "$name-tls" "$name-kubelet-token" "$name-leases"
kubectl delete --ignore-not-found clusterrolebinding,clusterrole "system:$name-kubelet" "system:$name-ca-bundle"
