package simkubelet

import (
	"math"
	"math/rand/v2"
	"time"
)

const (
	// instantRateFactor is a burst of 1,900m in a load of 250m.
	instantRateFactor = 7.6
	// dipPeriod is the number of samples from one dip to the next.
	dipPeriod = 8
	// jumpPeriod is how old a false start time gets before it jumps again.
	jumpPeriod = 45 * time.Second
)

// read returns what a kubelet with this fault says about any cgroup.
func (f Fault) read(c *cgroup, h housekeeping) reading {
	if f.OmitsTimes() || f == InstantRate {
		c.sampleNow(h)
	}
	r := reading{c.started, c.read(h)}
	switch distance := r.at.secondsSince(c.previous.at); {
	case f == InstantRate:
		r.CPU *= instantRateFactor
	case f == WholeSecondRate && distance >= 1:
		r.CPU = (r.totals.cpu - c.previous.counter) / math.Floor(distance)
	case f == CounterDips && c.sampledTwice() && c.serial%dipPeriod == 0:
		r.totals.cpu = c.previous.counter / 10
	}
	return r
}

// addContainer lists a container as the report's fault shows it.
func (r *report) addContainer(name string, group *cgroup, h housekeeping) {
	c := containerReading{reading: r.fault.read(group, h), name: name, pod: len(r.pods)}
	if r.fault != StartJumps {
		group.shownStart = 0
	}
	// Some faults list the container a second time. That entry is the twin.
	twin, hasTwin := c, false
	switch r.fault {
	case ZeroContainers:
		c.sample, c.invented = sample{at: r.now}, true
	case ZeroCPU:
		c.CPU, c.totals.cpu = 0, 0
	case ZeroMemory:
		c.Memory = 0
	case StartJumps:
		if c.at-group.shownStart > instant(jumpPeriod) {
			group.shownStart = max(c.started, c.at-instant(3*time.Second)-group.within(11*time.Second))
		}
		c.started = group.shownStart
	case DuplicateInstances:
		hasTwin = true
		twin.started, twin.at = c.started-instant(time.Hour), c.started-instant(time.Minute)
		twin.CPU, twin.Memory = 3, 3<<30
		twin.totals = totals{cpu: twin.CPU * twin.at.secondsSince(twin.started)}
	case ZeroTwin:
		hasTwin = true
		twin.started = c.started + instant(time.Second)
		twin.sample, twin.invented = sample{at: r.now}, true
	case SampledTwice:
		before := group.previous
		hasTwin = group.sampledTwice()
		twin.at, twin.Memory = before.at, before.memory
		twin.CPU, twin.totals.cpu = before.rate, before.counter
	default:
	}
	if hasTwin {
		if rand.N(2) == 0 {
			twin, c = c, twin
		}
		r.containers = append(r.containers, twin)
	}
	r.containers = append(r.containers, c)
}
