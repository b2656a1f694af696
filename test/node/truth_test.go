//go:build realnode

package node

import (
	"fmt"
	"slices"
	"time"
)

// span is the least and the most that the cgroup files showed while the kubelet took a sample.
type span struct {
	low, high float64
}

func spanOf(values []float64) span { return span{slices.Min(values), slices.Max(values)} }

// distance is how far value lies outside the span.
func (s span) distance(value float64) float64 { return max(0, s.low-value, value-s.high) }

// gauge returns the span of a value during the second that a served timestamp stands for.
func (all readings) gauge(cgroup string, timestamp time.Time, value func(counters) float64) (span, error) {
	passes, err := all.around(timestamp, timestamp.Add(time.Second))
	if err != nil {
		return span{}, err
	}
	var values []float64
	for _, pass := range passes {
		if pass.cgroups[cgroup] == nil {
			return span{}, fmt.Errorf("there was no cgroup %s at %s", cgroup, pass.begin)
		}
		values = append(values, value(pass.cgroups[cgroup]))
	}
	return spanOf(values), nil
}

// millicores returns the span of the CPU rate in a window, each end of which may be up to a second later than served.
func (all readings) millicores(cgroup string, timestamp time.Time, window time.Duration) (span, error) {
	var rates []float64
	for _, from := range []time.Time{timestamp.Add(-window), timestamp.Add(time.Second - window)} {
		for _, to := range []time.Time{timestamp, timestamp.Add(time.Second)} {
			before, err := all.cpuMicroseconds(cgroup, from)
			if err != nil {
				return span{}, err
			}
			after, err := all.cpuMicroseconds(cgroup, to)
			if err != nil {
				return span{}, err
			}
			rates = append(rates, (after-before)/to.Sub(from).Seconds()/1000)
		}
	}
	return spanOf(rates), nil
}

// cpuMicroseconds interpolates the CPU counter between its two nearest readings.
func (all readings) cpuMicroseconds(cgroup string, at time.Time) (float64, error) {
	passes, err := all.around(at, at)
	if err != nil {
		return 0, err
	}
	uptime := at.Sub(all.bootTime())
	next := 1
	for next < len(passes)-1 && passes[next].cpuReadAt[cgroup] < uptime {
		next++
	}
	first, last := passes[next-1], passes[next]
	const key = "cpu.stat usage_usec"
	before, after := first.cgroups[cgroup][key], last.cgroups[cgroup][key]
	share := float64(uptime-first.cpuReadAt[cgroup]) / float64(last.cpuReadAt[cgroup]-first.cpuReadAt[cgroup])
	return before + share*(after-before), nil
}

// bootTime comes from the pass that ended soonest after its last uptime.
func (all readings) bootTime() time.Time {
	boot := func(r reading) time.Time { return r.end.Add(-r.uptime) }
	return boot(slices.MinFunc(all, func(a, b reading) int { return boot(a).Compare(boot(b)) }))
}
