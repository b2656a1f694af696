package storage

import (
	"cmp"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// trafficSeries follows a network counter by the same rule as a CPU counter.
type trafficSeries struct {
	series
	last sample.Traffic
}

// nextTraffic gives each network counter of a response to its series, and returns those series.
func nextTraffic(previous map[sample.StatKey]*trafficSeries, from *response) map[sample.StatKey]*trafficSeries {
	if len(from.report.Traffic) == 0 {
		return nil
	}
	// The node's capacity says nothing about its traffic.
	anyMachine := *from
	anyMachine.machine = sample.Machine{}

	next := make(map[sample.StatKey]*trafficSeries, len(from.report.Traffic))
	for _, t := range from.report.Traffic {
		if twin := next[t.Key]; twin != nil {
			if twin.last != t {
				twin.series = newSeries(from.now)
				twin.withheld = reason.AmbiguousSample
			}
			continue
		}
		s := previous[t.Key]
		if s == nil || s.last.Interfaces != t.Interfaces {
			s = &trafficSeries{series: newSeries(from.now)}
		}
		s.last = t
		r := anyMachine.readTraffic(t)
		s.update(&r)
		next[t.Key] = s
	}
	return next
}

func (from *response) readTraffic(t sample.Traffic) reading {
	s := sample.Blank(sample.Container)
	s.Time, s.Counter = t.Time, uint64(t.Bytes)
	r := from.read(s)
	// What is a fault in a CPU sample, such as a counter of zero, is none here.
	r.fault = reason.None
	if t.Time == 0 || t.Bytes == sample.Absent {
		r.fault = reason.InvalidSample
	}
	return r
}

// Extra returns the rate of a network counter.
func (n *Node) Extra(key sample.StatKey, now sample.Instant) sample.Throughput {
	if n == nil {
		return sample.Throughput{Reason: reason.WaitingForScrape}
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	if n.hasExtras(now) {
		e := n.extras
		if s := cmp.Or(e.traffic[key], e.traffic[withoutUID(key)]); s != nil {
			v := s.value(e.history.answeredAt, e.history.maxWait())
			return sample.Throughput{Reason: v.Reason, Time: v.Time, Window: v.Window, BytesPerSecond: v.Rate}
		}
	}
	return sample.Throughput{Reason: n.extraAbsence(now)}
}
