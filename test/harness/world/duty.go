package world

import (
	"time"

	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
)

// Effect is what a fault may cost.
type Effect int

// The effects.
const (
	// Harmless faults cost nothing once they have lasted for SettleTime.
	Harmless Effect = iota
	// Unnoticed faults cost nothing, even as they begin and end.
	Unnoticed
	// Intermittent faults cost each value now and then.
	Intermittent
	// CostsPods leaves only the node's own value.
	CostsPods
	// Standstill keeps old values, and gives no new ones.
	Standstill
	// Silent kubelets give no usable response.
	Silent
)

// EffectOf says what a fault may cost. A new fault is held to be harmless until it is listed here.
func EffectOf(fault simkubelet.Fault) Effect {
	effect, _ := CostOf(fault)
	return effect
}

// CostOf returns a fault's effect, and the reason that its gaps must be given once it has lasted.
func CostOf(fault simkubelet.Fault) (Effect, string) {
	switch fault {
	case simkubelet.Healthy, simkubelet.SummaryForbidden, simkubelet.SummaryMissing, simkubelet.FullSummaryFails,
		simkubelet.SummaryFails, simkubelet.SummaryEmpty, simkubelet.SummaryHangs, simkubelet.SummarySlow:
		return Unnoticed, ""
	case simkubelet.CounterDips:
		return Intermittent, "waiting_for_second_sample"
	case simkubelet.ZeroContainers:
		return CostsPods, "runtime_reports_nothing"
	case simkubelet.ZeroCPU:
		return CostsPods, "zero_cpu_counter"
	case simkubelet.ZeroMemory:
		return CostsPods, "zero_working_set"
	case simkubelet.Frozen:
		return Standstill, ""
	case simkubelet.Down:
		return Silent, "kubelet_unreachable"
	case simkubelet.Hanging, simkubelet.Dripping:
		return Silent, "kubelet_timeout"
	case simkubelet.ReviewsFail:
		return Silent, "control_plane_unavailable"
	case simkubelet.ServerError:
		return Silent, "kubelet_error"
	case simkubelet.Garbage:
		return Silent, "bad_reply"
	case simkubelet.Oversize:
		return Silent, "reply_too_large"
	case simkubelet.SelfSigned:
		return Silent, "certificate_not_trusted"
	case simkubelet.NoCertificate:
		return Silent, "no_serving_certificate"
	default:
		return Harmless, ""
	}
}

// Settled reports whether the object and its kubelet have been left alone for SettleTime.
func (o *Object) Settled(now time.Time) bool {
	return now.Sub(o.Restarted) > SettleTime && now.Sub(o.Node.interrupted) > SettleTime
}

// IsWindowsNode reports whether the object's CPU can come only from usageNanoCores.
func (o *Object) IsWindowsNode() bool {
	return o.IsNode() && o.Node.Kubelet.OperatingSystem() == "windows"
}

// spared reports whether the kubelet's fault leaves the object its values.
func (o *Object) spared() bool {
	effect := EffectOf(o.Node.Kubelet.Fault())
	return effect == Harmless || effect == Unnoticed || effect == CostsPods && o.IsNode()
}

// costsSummary reports whether a fault leaves only /metrics/resource.
func costsSummary(fault simkubelet.Fault) bool {
	return fault != simkubelet.Healthy && fault != simkubelet.FullSummaryFails && EffectOf(fault) == Unnoticed
}

func listsTwice(fault simkubelet.Fault) bool {
	return fault == simkubelet.DuplicateInstances || fault == simkubelet.SampledTwice || fault == simkubelet.ZeroTwin
}

// Owed reports whether a server that has run for SettleTime must serve the object, in any zone.
func (o *Object) Owed(now time.Time) bool {
	// The server waits for up to 10 minutes before it tries a Summary again.
	fault, offSummary := o.Node.Kubelet.Fault(), o.Node.noSummary.heldSince(now.Add(-10*time.Minute-SettleTime))
	switch {
	case o.IsWindowsNode() && (offSummary || fault == simkubelet.NoRate):
		return false
	case offSummary && !o.IsNode() && (listsTwice(fault) || now.Sub(o.sharesNameUntil) < SettleTime):
		return false // only a Summary tells two instances of one name apart
	}
	return o.spared() && o.Settled(now)
}

// DueReason returns the reason that the object's absence must be given, or "" if any will do.
func (o *Object) DueReason(now time.Time) string {
	if !o.Settled(now) || o.spared() || o.IsWindowsNode() {
		return ""
	}
	_, reason := CostOf(o.Node.Kubelet.Fault())
	return reason
}
