package decode

import "github.com/metricsserver/metrics-server/internal/mainpath/sample"

// traffic is the byte counters of one or more interfaces.
type traffic struct {
	received, sent int64
	// names is a hash of the interfaces' names. If the set of interfaces changes, the counters start again.
	names sample.Hash
}

func (t traffic) plus(other traffic) traffic {
	return traffic{addCounters(t.received, other.received), addCounters(t.sent, other.sent), t.names + other.names}
}

// network adds up the interfaces through which traffic enters and leaves the node or pod. If it recognizes none, it
// uses the kubelet's default interface, which is eth0 or a Windows pod's endpoint.
func (r *summaryReader) network(ofNode bool) {
	var at sample.Time
	var outward traffic
	chosen, found := traffic{received: sample.Absent, sent: sample.Absent}, false
	for ok := r.enter('{') == present; ok && r.member(); {
		switch {
		case string(r.key) == "time":
			r.sampleTime(&at)
		case string(r.key) == "interfaces":
			outward, found = r.outwardInterfaces(ofNode)
		case !r.trafficMember(&chosen):
			r.skip()
		}
	}
	if found {
		chosen = outward
	}
	r.addTraffic(sample.Traffic{
		Key: sample.StatKey{Stat: sample.NetworkReceived}, Interfaces: chosen.names, Time: at, Bytes: chosen.received,
	})
	r.addTraffic(sample.Traffic{
		Key: sample.StatKey{Stat: sample.NetworkSent}, Interfaces: chosen.names, Time: at, Bytes: chosen.sent,
	})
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

func (r *summaryReader) outwardInterfaces(ofNode bool) (_ traffic, found bool) {
	var sums [interfaceKinds]traffic
	for ok := r.enter('[') == present; ok && r.more(']'); {
		one, kind := traffic{received: sample.Absent, sent: sample.Absent}, virtual
		for ok := r.enter('{') == present; ok && r.member(); {
			if string(r.key) == "name" {
				name, _ := r.text()
				one.names, kind = sample.HashBytes(name), kindOfInterface(name, ofNode)
			} else if !r.trafficMember(&one) {
				r.skip()
			}
		}
		found = found || kind != virtual
		// Unused adapters are left out, because Windows lists them in one response and not in the next.
		if one.received != 0 || one.sent != 0 {
			sums[kind] = sums[kind].plus(one)
		}
	}
	if sums[synthetic].names != 0 {
		return sums[synthetic].plus(sums[separate]), found
	}
	return sums[card].plus(sums[separate]), found
}

func addCounters(a, b int64) int64 {
	if a < 0 || b < 0 || a+b < 0 {
		return sample.Absent
	}
	return a + b
}
