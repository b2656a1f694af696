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
// because the node's clock jumped by 2 s or more or the sample came from the kubelet's other endpoint, the last value
// stays. Either way, the next sample usually gives a value again.
//
// There are five exceptions:
//
//  1. An unusable sample withholds the value, with a reason. Examples are a sample with only zeros, and one whose
//     counter is zero and that has no rate. The series keeps its previous sample, so the next good one gives a value.
//  2. A sample under 5 s after the previous one is ignored. So is a later sample whose counter has not moved although
//     the kubelet's rate shows use; if that goes on for 30 s, the value is withheld.
//  3. There can be a value where there is no window:
//     (a) The first sample of a container that is 5 to 60 s old is measured from the container's start, if the pod's
//     status confirms that start.
//     (b) For any other first sample, the kubelet's rate is served if it is near the container's lifetime average.
//     (c) After a jump of the clock or a change of endpoint, the kubelet's rate is served if it is near the counter's
//     growth since the previous sample. Near means within a factor of 2.
//     (d) If the counter is missing, or is zero beside a rate, the kubelet's rate is served. Nothing can confirm it, so
//     a rate above the node's CPU capacity makes the sample unusable.
//  4. A surprising value, such as more CPU or memory than the node says that it has, is not served, and the last value
//     stays. If the next sample has the same surprise, its value is served.
//  5. If an older sample is followed by another that is older than the previous sample too, but later than the first,
//     the clock was set back. The series then starts again from that sample.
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
