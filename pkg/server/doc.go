// Package server puts the metrics server together, in the four steps of every
// Kubernetes API server. [Main], in command.go, takes them in turn:
//
//	Options  the flags, parsed, completed and validated  options.go, kubelet_options.go
//	Config   what they mean: clients, credentials, port  config.go
//	New      the parts, connected                        server.go
//	Run      until the context ends                      server.go
//
// health.go has the health checks, which ask internal/readiness and, for --tls-secret, internal/servingcert.
// events.go writes lasting faults as Events, mistakes.go warns of flags, and version.go has /version.
// connections.go says when a client's connection ends, and authorization.go the order in
// which kube-apiserver is asked about a list. kubelet_token.go has --kubelet-service-account.
package server
