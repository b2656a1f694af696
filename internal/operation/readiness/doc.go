// Package readiness decides whether this pod takes requests, compared with the other replicas.
//
// An unavailable APIService blocks every namespace deletion in the cluster. So after its warm-up, a replica becomes
// unready only if another replica can serve more nodes.
//
//   - The warm-up is the time in which a new replica waits for its first values.
//   - A replica's coverage is the number of nodes that give it current values. It publishes that number in a Lease.
//   - A peer is another ready pod of the same workload, and so behind the same Service. Only a peer's Lease is trusted.
//   - A replica withdraws, which means that it becomes unready, when its coverage is far below a peer's.
//   - A withdrawn replica stands in, which means that it becomes ready again, when no other replica answers.
//   - The probe is a request for our own API through kube-apiserver. It shows whether any replica answers there.
package readiness
