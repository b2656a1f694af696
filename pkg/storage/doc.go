// Package storage turns the samples of kubelets into the values that the API serves.
//
// A sample has a time, a CPU counter and a working set. The counter is the CPU time used since the container started.
// A sample from the Summary usually also has the kubelet's rate, usageNanoCores. A value has a CPU rate and a working
// set. A series follows one container, or the node itself: it keeps the previous sample and the last value. The window
// is the time between the two samples of a rate. A [Node] holds the series of one kubelet, and the [Store] all nodes.
//
// # What happens to a sample
//
// The rule is:
//
//	The same sample as before, or an older one:                ignore it.
//	A later sample, whose counter did not decrease:            divide the counter's growth by the window.
//	Anything else:                                             start again from this sample.
//
// The result of the division, with the sample's working set, is the new value. There are two ways to start again. If
// the container restarted or its counter decreased, the last value is withheld. If only the window cannot be measured,
// because the node's clock jumped or the sample came from the other endpoint, the last value stays. Either way, the
// next sample gives a value again.
//
// There are five exceptions:
//
//  1. A sample that cannot be true, such as one with only zeros, withholds the value, with a reason. The series keeps
//     its previous sample, so the next good sample gives a value.
//  2. A sample under 5 s after the previous one is ignored, and so is one whose counter has not moved although the
//     kubelet's rate shows use. After 30 s of the latter, the value is withheld.
//  3. Where there is no window, there can still be a value. A container that has just started is measured from its
//     start. Otherwise the kubelet's rate is served, if the counter confirms it or if the kubelet has no counter.
//  4. A surprising value, such as more CPU than the node has, is not served, and the last value stays. If the next
//     sample has the same surprise, it is believed.
//  5. Older samples that keep advancing are believed from the second on: the node's clock was set back.
//
// # How long a value stays
//
// A value is withheld once three newer samples in a row have given none. It also ends when a response leaves the
// container out, when scrapes have failed for three resolutions, or when the kubelet has taken no new sample for 10
// minutes. Each absence has a reason.
//
// Windows are measured on the kubelet's clock, and ages on ours.
//
// # Extras
//
// What only the full Summary gives arrives through [Node.RecordExtras], and shares no state with CPU and memory.
package storage
