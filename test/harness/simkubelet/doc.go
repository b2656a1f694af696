// Package simkubelet simulates the statistics endpoints of many kubelets in one
// process, for tests, the demo and the benchmark. It is not a stable API.
//
// A [Fleet] serves each [Node] over TLS, with HTTP/2 and HTTP/1.1. Its responses,
// the reduced and the full Summary and /metrics/resource, have the shape of
// those in test/harness/recordings.
//
// The caller sets what each container uses. That is the true usage, and the counters add it up exactly. As in cAdvisor,
// every cgroup is sampled on its own irregular timer, a request never causes a sample, and usageNanoCores covers the
// last two samples. Before a container's first sample, the response has the runtime's stats, with the time of the
// request. Samples are computed only when they are needed, so an idle fleet uses no CPU.
package simkubelet
