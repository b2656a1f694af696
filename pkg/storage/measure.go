package storage

import (
	"time"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

const (
	core      = 1_000_000_000
	millicore = core / 1000

	// These limits are far above any real machine, and far below an overflow.
	maxRate   = 4096 * core
	maxWindow = 30 * 24 * time.Hour

	// youngAge is the age up to which a container is measured from its start.
	youngAge = time.Minute
	// minSampleLag is how much older than the request a sample must be to have come from a periodic sampler.
	minSampleLag = 3 * time.Second
)

// measurement is a CPU rate, with the time that it covers. The zero value means that there is none.
type measurement struct {
	rate     int64
	window   time.Duration
	accuracy accuracy
}

// measure returns the CPU rate that a sample gives after a decision. It changes nothing.
func (s *series) measure(r *reading, decision Decision) measurement {
	var m measurement
	switch decision {
	case Divided:
		m = s.divide(r)
	case FirstSample, Restarted:
		m = s.measureFirst(r)
	case SourceChanged:
		m = s.measureAcrossSources(r)
	case ClockJumped, ResponseDelayed:
		m = s.measureWithoutWindow(r)
	case NoCounter:
		m = s.measureWithoutCounter(r)
	default:
	}
	if m.rate >= maxRate || m.window > maxWindow {
		return measurement{}
	}
	return m
}

// measureFirst gives an instance a value from its first sample, so that a new pod or a new server need not wait.
func (s *series) measureFirst(r *reading) measurement {
	if r.Time.Seconds() < r.StatusStart.Seconds() {
		// The sample is of an instance that has ended.
		return measurement{}
	}
	average := r.lifetimeAverage()
	counterIsNew := s.previous.time == 0 || s.counterDecreased(r)
	if counterIsNew && r.hasJustStarted() && !isFarAbove(r.Rate, average) {
		fromStart := series{previous: point{time: r.Start}}
		return fromStart.divide(r)
	}
	// A runtime that samples on request gives a rate over the last second, which may be a burst
	// (containerd/containerd#9531, #12629).
	confirmed := agreeRoughly(r.Rate, average)
	if r.report.Sent.Sub(r.Time) < minSampleLag {
		confirmed = agreeClosely(r.Rate, average)
	}
	if confirmed {
		return r.kubeletMeasurement()
	}
	return measurement{}
}

// measureAcrossSources serves the kubelet's rate, if it is close to the counter's growth between the two samples. A
// rate that is not close may cover only the last second (containerd/containerd#9531).
func (s *series) measureAcrossSources(r *reading) measurement {
	ours := perSecond(s.growth(r), r.Time.Sub(s.previous.time))
	if agreeClosely(r.Rate, ours) {
		return r.kubeletMeasurement()
	}
	return measurement{}
}

// measureWithoutWindow serves the kubelet's rate, if the counter's growth confirms it. Our own clock gives the time
// between the samples well enough for that. A node whose clock jumps every 30 s has no other values
// (docker/for-win#15000).
func (s *series) measureWithoutWindow(r *reading) measurement {
	rough := perSecond(s.growth(r), r.now.Sub(s.previousSeen))
	if agreeRoughly(r.Rate, rough) {
		return r.kubeletMeasurement()
	}
	return measurement{}
}

// measureWithoutCounter serves the kubelet's rate, which is all that some providers have
// (virtual-kubelet/virtual-kubelet#306). A rate of zero also means "unknown". So it is believed only if the previous
// rate was zero too, or if the counter is as it was.
func (s *series) measureWithoutCounter(r *reading) measurement {
	isUnknown := r.Rate == 0 && s.kubeletRate != 0 && r.Counter != s.previous.counter
	if !r.onlyRate || isUnknown {
		return measurement{}
	}
	return r.kubeletMeasurement()
}

// kubeletMeasurement has the longest time that the kubelet's rate can cover, since the kubelet does not say.
func (r *reading) kubeletMeasurement() measurement {
	return measurement{rate: r.Rate, window: sample.Period}
}

// hasJustStarted reports whether the counter is known to have been zero a moment ago. The pod's status must confirm
// the start time, which can jump while the container runs on (google/cadvisor#2905).
func (r *reading) hasJustStarted() bool {
	return r.hasKnownAge() && minWindow <= r.age() && r.age() <= youngAge && sample.IsSameStart(r.Start, r.StatusStart)
}

// hasKnownAge reports whether there is a start time, and the clock has not jumped since.
func (r *reading) hasKnownAge() bool { return r.Start > r.clockJump.latestTime }

// lifetimeAverage returns the mean rate since the start, or sample.Absent.
func (r *reading) lifetimeAverage() int64 {
	if !r.hasKnownAge() {
		return sample.Absent
	}
	return perSecond(r.Counter, r.age())
}

// growth returns how much the counter has grown since the previous sample.
func (s *series) growth(r *reading) uint64 { return r.Counter - min(s.previous.counter, r.Counter) }

// perSecond returns at most maxRate, and sample.Absent if the time is under a second.
func perSecond(amount uint64, elapsed time.Duration) int64 {
	if elapsed < time.Second {
		return sample.Absent
	}
	return int64(min(float64(amount)/elapsed.Seconds()+0.5, maxRate))
}

// agreeClosely reports whether two rates differ by under 10% or 1m. Either may be absent.
func agreeClosely(a, b int64) bool {
	low, high := min(a, b), max(a, b)
	return low >= 0 && high-low < max(low/10, millicore)
}

// agreeRoughly reports whether the kubelet's rate and ours differ by at most a factor of 2, or 10m. Either may be
// absent. The kubelet's zero also means "unknown" (containerd/containerd#13138), so that must agree closely.
func agreeRoughly(kubelets, ours int64) bool {
	if kubelets == 0 {
		return agreeClosely(kubelets, ours)
	}
	return min(kubelets, ours) >= 0 && !isFarAbove(kubelets, ours) && !isFarAbove(ours, kubelets)
}

func isFarAbove(rate, other int64) bool { return rate-other > max(other, 10*millicore) }
