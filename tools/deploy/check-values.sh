# shellcheck shell=sh
# Part of tools/deploy.sh: an install has succeeded only once values are served.

api=/apis/metrics.k8s.io/v1beta1

# served RESOURCE prints how many have metrics, and leaves the server's report on the rest in $work/RESOURCE.
served() {
	kubectl get --raw "$api/$1?fieldSelector=report%3Dgaps" >"$work/$1" 2>"$work/error" || true
	sed -n 's/.*"served":\([0-9]*\).*/\1/p' "$work/$1" | grep . || echo 0
}

# gaps RESOURCE prints a line for each reason: the count, the reason, the first name, the cause and the fix.
gaps() {
	grep -o '"reason":"[^"]*","cause":"[^"]*","advice":"[^"]*","count":[0-9]*,[^}]*"name":"[^"]*"' "$work/$1" |
		sed 's/"reason":"\([^"]*\)","cause":"\([^"]*\)","advice":"\([^"]*\)","count":\([0-9]*\),.*"name":"\([^"]*\)"/\4 of the '"$1"', such as \5, have no metrics [\1]: \2; \3./'
}

# has_values needs at least half of the nodes, and a pod.
has_values() {
	nodes=$(served nodes)
	pods=$(served pods)
	lacking=$(gaps nodes | awk '{ sum += $1 } END { print sum + 0 }')
	[ "$nodes" -gt 0 ] && [ "$nodes" -ge "$lacking" ] && [ "$pods" -gt 0 ]
}

check_values() {
	tries=0
	until has_values; do
		tries=$((tries + 1))
		# A minute for first samples, and a few seconds for anything else.
		if [ "$tries" -ge 30 ] || { [ "$tries" -ge 5 ] && gaps nodes | grep -qv '\[waiting_'; }; then
			fail "the server runs, but $nodes nodes and $pods pods have metrics.
$(cat "$work/error" && gaps nodes | grep . || gaps pods)
Give flags in ARGS. For certificates, see docs/kubelet-certificates.md; for the rest, run: metrics-server doctor"
		fi
		sleep 2
	done
	gaps nodes | sed 's/^/Warning: /'
	echo "Installed: $nodes of $((nodes + lacking)) nodes and $pods pods have metrics. Try: kubectl top nodes"
}
