// Package decode reads a kubelet's response into a sample.Report. Start reading at [Decoder.Summary].
//
// The Summary is the JSON at /stats/summary. The reduced Summary has only CPU and memory, and the full one also has
// network, storage and pressure. /metrics/resource has CPU and memory in the text format of Prometheus.
//
// An entry is the part of a response that describes one node, pod or container. A bad entry is one that cannot be read.
// It is counted, and the other entries are still used. The scanner reads JSON token by token. A member is one name and
// value of a JSON object.
//
// Both readers are our own. The libraries cannot skip one bad entry, need the whole response in memory, and are many
// times slower (see the benchmarks). Ours use one fixed buffer, whatever the size of the response. Fuzz tests check
// that they give the same results as the libraries.
package decode
