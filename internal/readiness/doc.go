// Package readiness decides when a replica takes requests.
//
// An unavailable APIService blocks every namespace deletion in the cluster, so a replica that has
// warmed up turns unready only to make way for a better one.
//
// state.go is the state machine, and warmup.go the condition for leaving its first state. Both are
// pure. replica.go gathers what they need and acts on the result: from leases.go, how many nodes
// the other replicas cover; from peer.go, who answers kube-apiserver; from pod.go, which pod this is.
package readiness
