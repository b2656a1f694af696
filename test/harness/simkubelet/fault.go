package simkubelet

import "time"

// Fault is a way in which a kubelet misbehaves. A node has one at a time. See
// also NodeSpec.ClockSkew, NodeSpec.Windows, Node.AddStalePod, Node.RestartContainer
// and Node.Reboot.
type Fault string

// The faults.
const (
	Healthy            Fault = ""
	Down               Fault = "down"                // connections are reset at once
	Hanging            Fault = "hanging"             // requests get no answer
	Dripping           Fault = "dripping"            // the response comes at ten bytes a second
	ServerError        Fault = "server-error"        // 500
	ReviewsFail        Fault = "reviews-fail"        // 500, as when kube-apiserver cannot be asked about a client
	Garbage            Fault = "garbage"             // 200, in neither format
	Oversize           Fault = "oversize"            // a valid response, padded by 40 MiB
	SelfSigned         Fault = "self-signed"         // the certificate is from an unknown CA and names no address
	ZeroContainers     Fault = "zero-containers"     // every container reads zero
	Frozen             Fault = "frozen"              // no new samples are taken
	DuplicateInstances Fault = "duplicate-instances" // each container is listed with a dead predecessor
	SummaryForbidden   Fault = "summary-forbidden"   // 403 for either Summary
	SummaryMissing     Fault = "summary-missing"     // 404 for either Summary
	FullSummaryFails   Fault = "full-summary-fails"  // 500 for the full Summary
	SummaryFails       Fault = "summary-fails"       // 500 for either Summary
	SummaryEmpty       Fault = "summary-empty"       // either Summary lists pods without containers
	SummaryHangs       Fault = "summary-hangs"       // requests for either Summary get no answer
	Slow               Fault = "slow"                // every request takes 6 s
	SummarySlow        Fault = "summary-slow"        // either Summary takes 11 s, and /metrics/resource 6 s
	NoCertificate      Fault = "no-certificate"      // the handshake ends with the alert "internal error"
	NoTimestamps       Fault = "no-timestamps"       // samples are taken at the request, and carry no time
	AgeAsStart         Fault = "age-as-start"        // NoTimestamps, and a container's start time holds its age
	ZeroCPU            Fault = "zero-cpu"            // containers' counters and rates are zero
	ZeroMemory         Fault = "zero-memory"         // containers' working sets are zero
	StartJumps         Fault = "start-jumps"         // a container's start time keeps jumping to just before its sample
	ZeroTwin           Fault = "zero-twin"           // each container has an all-zero twin that started a second later
	SampledTwice       Fault = "sampled-twice"       // each container is listed as its last two samples
	// samples are taken at the request, and usageNanoCores is 7.6 times the load
	InstantRate     Fault = "instant-rate"
	WholeSecondRate Fault = "whole-second-rate" // usageNanoCores divides by a time that is cut to whole seconds
	NoRate          Fault = "no-rate"           // usageNanoCores is absent
	// every eighth sample of a cgroup has a counter that is far too low
	CounterDips Fault = "counter-dips"
)

// Faults returns every fault but Healthy.
func Faults() []Fault {
	return []Fault{
		Down, Hanging, Dripping, ServerError, ReviewsFail, Garbage, Oversize, SelfSigned, NoCertificate,
		SummaryForbidden, SummaryMissing, FullSummaryFails, SummaryFails, SummaryEmpty, SummaryHangs, SummarySlow, Slow,
		ZeroContainers, ZeroCPU, ZeroMemory, Frozen, NoTimestamps, AgeAsStart, StartJumps,
		DuplicateInstances, ZeroTwin, SampledTwice, InstantRate, WholeSecondRate, NoRate, CounterDips,
	}
}

func (f Fault) hangs(e Endpoint) bool { return f == Hanging || f == SummaryHangs && e != Resource }

// delay returns how long the kubelet takes before it answers.
func (f Fault) delay(e Endpoint) time.Duration {
	switch {
	case f == SummarySlow && e != Resource:
		return 11 * time.Second
	case f == SummarySlow, f == Slow:
		return 6 * time.Second
	}
	return 0
}

// OmitsTimes reports whether samples carry no time under this fault.
func (f Fault) OmitsTimes() bool { return f == NoTimestamps || f == AgeAsStart }

// SetFault replaces the node's fault. It closes open connections that would otherwise keep the old behaviour.
func (n *Node) SetFault(fault Fault) {
	n.mu.Lock()
	old := n.fault
	if old == Frozen || fault == Frozen {
		n.report(new(report)) // settles the samples that came due under the old fault
	}
	n.fault = fault
	n.mu.Unlock()
	refuses := fault == Down || fault == SelfSigned || fault == NoCertificate
	if old != fault && (refuses || old == SelfSigned || old == Hanging || old == SummaryHangs || old == Dripping) {
		n.disconnect()
	}
}

// Fault returns the node's present fault.
func (n *Node) Fault() Fault {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.fault
}
