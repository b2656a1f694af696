// Package server puts the metrics server together. [Main] is its only entry.
//
// options.go and kubelet_options.go define and check the flags; command.go parses
// them; server.go wires the parts and runs them; health.go and peer.go decide
// readiness and liveness.
package server
