// Package server puts the metrics server together, in the four steps of every
// Kubernetes API server. [Main], in command.go, takes them in turn:
//
//	Options  the flags, parsed, completed and validated  options.go, kubelet_options.go
//	Config   what they mean: clients, credentials, port  config.go
//	New      the parts, connected                        server.go
//	Run      until the context ends                      server.go
//
// health.go and peer.go decide liveness, and when a new replica has warmed up. failover.go
// withdraws one that covers far less than another, which it learns from leases.go.
// events.go writes lasting faults as Events, mistakes.go warns of flags, and version.go has /version.
// connections.go says when a client's connection ends, and authorization.go the order in
// which kube-apiserver is asked about a list. The tls_ files, from tls_keeper.go on, have
// --tls-secret, and kubelet_token.go has --kubelet-service-account.
package server
