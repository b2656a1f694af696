package decode

import (
	"slices"

	"github.com/metricsserver/metrics-server/internal/ident"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
)

// traffic is the byte counters of one or more interfaces.
type traffic struct {
	received, sent int64
	// names stands for the set of interfaces, so that a change to it starts new series.
	names ident.Key
}

// network takes the kubelet's default interface, which it knows only as eth0. A
// node without one is given the sum of its physical interfaces.
func (r *summaryReader) network(ofNode bool) {
	var at sample.Time
	chosen, physical := traffic{received: sample.Absent, sent: sample.Absent}, traffic{}
	for ok := r.enter('{') == present; ok && r.member(); {
		switch {
		case string(r.key) == "time":
			r.sampleTime(&at)
		case ofNode && string(r.key) == "interfaces":
			physical = r.physicalInterfaces()
		case !r.trafficMember(&chosen):
			r.skip()
		}
	}
	if chosen.received == sample.Absent && chosen.sent == sample.Absent && physical.names != 0 {
		chosen = physical
	}
	for i, counter := range [...]int64{chosen.received, chosen.sent} {
		if counter >= 0 {
			s := sample.Blank(sample.Traffic)
			s.Key = sample.Key{Item: (sample.NetworkReceived + sample.Figure(i)).Own(), UID: chosen.names}
			s.Time, s.Counter = at, counter
			if at == 0 {
				s.Fault = reason.InvalidSample
			}
			r.add(s)
		}
	}
}

func (r *summaryReader) trafficMember(into *traffic) bool {
	switch string(r.key) {
	case "rxBytes":
		r.amount(&into.received)
	case "txBytes":
		r.amount(&into.sent)
	default:
		return false
	}
	return true
}

// physicalInterfaces leaves out bridges, bonds and tunnels, whose bytes also
// pass through a physical interface.
func (r *summaryReader) physicalInterfaces() (sum traffic) {
	for ok := r.enter('[') == present; ok && r.more(']'); {
		one := traffic{received: sample.Absent, sent: sample.Absent}
		for ok := r.enter('{') == present; ok && r.member(); {
			if string(r.key) == "name" {
				if name, _ := r.text(); isPhysical(name) {
					one.names = ident.OfBytes(name)
				}
			} else if !r.trafficMember(&one) {
				r.skip()
			}
		}
		if one.names != 0 {
			sum = traffic{addCounters(sum.received, one.received), addCounters(sum.sent, one.sent), sum.names + one.names}
		}
	}
	return sum
}

// isPhysical goes by the kernel's and systemd's names for Ethernet devices. A dot
// marks a VLAN, and "eni" the pod interfaces of the AWS network plugin.
func isPhysical(name []byte) bool {
	if len(name) < 3 || slices.Contains(name, '.') {
		return false
	}
	switch string(name[:3]) {
	case "eth", "eno", "enp", "ens", "enx", "enP", "enX":
		return true
	}
	return false
}

func addCounters(a, b int64) int64 {
	if a < 0 || b < 0 || a+b < 0 {
		return sample.Absent
	}
	return a + b
}
