// Package readiness decides whether this pod takes requests, compared with the other replicas.
//
// An unavailable APIService blocks every namespace deletion in the cluster. So once a replica has warmed up, it turns
// unready only to make way for a better one.
//
//   - A replica's coverage is the number of nodes that give it current values. It publishes that in a Lease.
//   - A peer is another ready pod of the same workload, and so behind the same Service. Only its Lease is believed.
//   - A replica withdraws, or turns unready, when its coverage is far below a peer's.
//   - The probe is a request for our own API through kube-apiserver. It tells whether any replica answers there.
package readiness
