package decode

import (
	"slices"

	"github.com/metricsserver/metrics-server/internal/sample"
)

// traffic is the byte counters of one or more interfaces.
type traffic struct {
	received, sent int64
	// names stands for the set of interfaces, so that a change to it starts new series.
	names sample.Hash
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
	r.addTraffic(sample.Traffic{Key: sample.StatKey{Stat: sample.NetworkReceived}, Interfaces: chosen.names, Time: at, Bytes: chosen.received})
	r.addTraffic(sample.Traffic{Key: sample.StatKey{Stat: sample.NetworkSent}, Interfaces: chosen.names, Time: at, Bytes: chosen.sent})
}

func (r *summaryReader) addTraffic(t sample.Traffic) {
	switch {
	case t.Bytes < 0:
		return
	case len(r.report.Traffic) >= maxSamples:
		r.fail(errTooManyEntries)
		return
	case t.Time == 0:
		r.report.BadEntries++
	}
	r.report.Traffic = append(r.report.Traffic, t)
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
					one.names = sample.HashBytes(name)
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
