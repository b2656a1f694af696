package simkubelet

// Fault is a way in which a kubelet misbehaves. A node has one at a time. See
// also NodeSpec.ClockSkew, Node.AddStalePod, Node.RestartContainer and Node.Reboot.
type Fault string

// The faults.
const (
	Healthy            Fault = ""
	Down               Fault = "down"                // connections are reset at once
	Hanging            Fault = "hanging"             // requests get no answer
	Dripping           Fault = "dripping"            // the reply comes at ten bytes a second
	ServerError        Fault = "server-error"        // 500
	Garbage            Fault = "garbage"             // 200, in neither format
	Oversize           Fault = "oversize"            // a valid reply, padded by 40 MiB
	SelfSigned         Fault = "self-signed"         // the certificate is from an unknown authority and names no address
	ZeroContainers     Fault = "zero-containers"     // every container reads zero
	Frozen             Fault = "frozen"              // no new samples are taken
	DuplicateInstances Fault = "duplicate-instances" // each container is listed with a dead predecessor
	SummaryForbidden   Fault = "summary-forbidden"   // 403 for either Summary
	SummaryMissing     Fault = "summary-missing"     // 404 for either Summary
	FullSummaryFails   Fault = "full-summary-fails"  // 500 for the full Summary
)

// SetFault replaces the node's fault. Open connections are dropped where they
// would outlast the change.
func (n *Node) SetFault(fault Fault) {
	n.mu.Lock()
	old := n.fault
	if old == Frozen || fault == Frozen {
		n.report(new(report)) // settles the samples that came due under the old fault
	}
	n.fault = fault
	n.mu.Unlock()
	if old != fault && (fault == Down || fault == SelfSigned || old == SelfSigned || old == Hanging || old == Dripping) {
		n.disconnect()
	}
}

// Fault returns the node's present fault.
func (n *Node) Fault() Fault {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.fault
}
