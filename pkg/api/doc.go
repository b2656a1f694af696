// Package api serves metrics.k8s.io, v1 and v1beta1.
//
// One REST implementation, in resource.go, serves both kinds and both versions.
// paging.go has the continue token, gate.go the limit on large lists, explain.go
// the warning on node lists, table.go what kubectl get prints, watch.go the
// optional watch, and metrics.go what the API says about itself.
package api
