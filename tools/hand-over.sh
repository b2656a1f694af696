#!/bin/sh
# Runs a command that updates the server's Deployment, and waits for the rollout.
#
#   tools/hand-over.sh NAMESPACE/DEPLOYMENT COMMAND...
#   TIMEOUT  how long to wait (default 5m)
#
# A pod without --shutdown-delay-duration, such as upstream's, stops listening
# while requests are still routed to it. So those are taken out of the Service
# as soon as a new pod is ready, before the rollout can stop them. The
# Deployment's minReadySeconds leaves the time for that.
set -euf

case "$#:${1:-}" in
[01]:*/*) echo 'hand-over: name the command to run' >&2 && exit 1 ;;
*:?*/?*) ;;
*) echo 'usage: tools/hand-over.sh NAMESPACE/DEPLOYMENT COMMAND...' >&2 && exit 1 ;;
esac
namespace=${1%%/*}
deployment=deployment/${1#*/}
shift

kube() {
	kubectl --namespace "$namespace" "$@"
}

# ready_pods prints the name of each serving pod, after "abrupt" or "graceful".
ready_pods() {
	kube get pods --selector "$selector" --output 'jsonpath={range .items[*]}{.metadata.name} {.status.conditions[?(@.type=="Ready")].status}{.metadata.deletionTimestamp} {.spec.containers[*].args}{"\n"}{end}' |
		awk '$2 == "True" { print (/--shutdown-delay-duration/ ? "graceful" : "abrupt"), $1 }'
}

# retire POD... drops one of the selector's labels, which ends the Service's and the ReplicaSet's hold on a pod.
retire() {
	echo "Taking $* out of the Service"
	replica_sets=$(kube get pods "$@" --output 'jsonpath={..ownerReferences[0].name}' | tr ' ' '\n' | sort -u)
	# Once relabelled, nothing else would delete them.
	trap '' INT TERM
	kube label pods "$@" "${selector%%=*}-" >/dev/null || true
	# Or they would be replaced, by pods that may turn ready before they have values.
	# shellcheck disable=SC2086 # One word for each.
	kube scale replicasets $replica_sets --replicas 0 >/dev/null || true
	# For every kube-proxy and kube-apiserver to hear of it, which cannot be observed.
	sleep 3
	kube delete pods "$@" --ignore-not-found
}

retire_when_replaced() {
	while pods=$(ready_pods) && abrupt=$(echo "$pods" | sed -n 's/^abrupt //p') && [ -n "$abrupt" ]; do
		# shellcheck disable=SC2086 # One word for each pod.
		case $pods in *graceful\ *) retire $abrupt && return ;; esac
		sleep 1
	done
}

# shellcheck disable=SC2016 # The variables are the template's.
selector=$(kube get "$deployment" --ignore-not-found --output 'go-template={{range $key, $value := .spec.selector.matchLabels}}{{$key}}={{$value}},{{end}}')
selector=${selector%,}
if [ -n "$selector" ]; then
	retire_when_replaced &
	watcher=$!
	trap 'kill "$watcher" 2>/dev/null || true; wait "$watcher" 2>/dev/null || true' EXIT
	trap 'exit 130' INT TERM
fi
"$@"
kube rollout status "$deployment" --timeout "${TIMEOUT:-5m}"
