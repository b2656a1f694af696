// Package e2e tests the built server behind a real kube-apiserver, with the real kubectl and
// HPA controller, and simulated kubelets. It needs no root.
//
// Tests run in parallel. Those that only read, or that keep to a namespace or a server of
// their own, share a cluster; those that break something start their own.
//
// TEST_KUBERNETES_VERSION=1.29.4 runs them against another version of Kubernetes.
package e2e
