// Package node tests the image, the manifests and the chart on a real node:
// containerd, a kubelet, kube-proxy and a control plane. It needs Linux and
// root, and is built only with the tag realnode; run it with `make test-node`.
//
// The test binary builds the images, then runs itself again inside new mount,
// network, process, cgroup, UTS and IPC namespaces. Everything else starts in
// there, has no route out, and ends with the namespaces' first process.
//
// With PEER set to a static binary of kubernetes-sigs/metrics-server, the tests
// of replacing it start from that. Otherwise they start from this server under
// upstream's role and flags. With AGGREGATOR_ROUTING set, kube-apiserver dials
// pods instead of the Service's address.
package node
