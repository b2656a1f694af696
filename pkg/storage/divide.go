package storage

import (
	"math"
	"time"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

const (
	// twoSamples is the shortest window that can have another sample within it. cAdvisor waits at least 10 s.
	twoSamples = 20 * time.Second
	// settledAge is the age from which a container's numbers come from cAdvisor, and no longer from the runtime.
	settledAge = 2 * time.Minute

	// If the kubelet's rate has changed by less than steadyChange, the load is taken to be steady. A rate over a part
	// of the window is then also the rate over all of it.
	steadyChange = 0.02
	// If it has changed by less than noChange and still does not fit the counter, it is wrong.
	noChange = 0.0001
)

// accuracy says how well a window's length is known, and so its rate.
type accuracy uint8

const (
	// notJudged is for everything but a window in whole seconds that shows how good the Summary is.
	notJudged accuracy = iota
	// exact means that the kubelet's rate covers the window.
	exact
	// estimated means that another sample may lie within the window, so the kubelet's rate covers only a part.
	estimated
	// badKubeletRate means that the kubelet's rate should cover the window, but is missing or does not fit.
	badKubeletRate
)

// divide returns the counter's growth per second since the previous sample.
//
// The Summary cuts times to whole seconds, which would put a rate over 15 s up to 7% off. The kubelet's rate comes
// from exact times. So it is served in place of our own, if it covers the same window.
func (s *series) divide(r *reading) measurement {
	window := r.Time.Sub(s.previous.time)
	m := measurement{rate: perSecond(s.growth(r), window), window: window}
	if r.precision != wholeSeconds {
		return m
	}

	// The node itself is sampled every 10 s, and also out of turn.
	isOnePeriod := window < twoSamples || window == twoSamples && r.Kind == sample.Container
	switch change := s.changeOfKubeletRate(r); {
	case s.kubeletRateFits(r) && (isOnePeriod || change < steadyChange):
		m.rate, m.accuracy = r.Rate, exact
	case m.rate < millicore:
		// Clients round up to millicores, so the error does not show.
	case r.Rate == 0 && s.kubeletRate > 0:
		// A kubelet that has just restarted has no rate yet.
	case r.Rate <= 0, change < noChange, window < twoSamples && r.Kind == sample.Container:
		m.accuracy = badKubeletRate
	default:
		m.accuracy = estimated
	}
	return m
}

// changeOfKubeletRate returns by what share the kubelet's rate differs from its previous one.
func (s *series) changeOfKubeletRate(r *reading) float64 {
	if s.kubeletRate <= 0 {
		return math.Inf(1)
	}
	return math.Abs(float64(r.Rate)/float64(s.kubeletRate) - 1)
}

// judgeAccuracy returns what a sample shows of the Summary's accuracy.
func (r *reading) judgeAccuracy(m measurement) accuracy {
	switch {
	case r.precision != wholeSeconds, r.Kind == sample.Container && r.Start != 0 && r.age() < settledAge:
		return notJudged
	case r.Rate == sample.Absent:
		// This needs no window, so no inexact value is served before the source changes.
		return badKubeletRate
	}
	return m.accuracy
}

// kubeletRateFits reports whether the kubelet's rate can be the exact rate of a window that is known to a second.
func (s *series) kubeletRateFits(r *reading) bool {
	// Two samples can be a whole number of seconds apart by chance, but hardly twice in a row.
	if r.Rate <= 0 || s.dividedByWholeSeconds && s.isDividedByWholeSeconds(r) {
		return false
	}
	seconds := float64(s.growth(r)) / float64(r.Rate)
	return math.Abs(seconds-r.Time.Sub(s.previous.time).Seconds()) <= 1
}

// isDividedByWholeSeconds reports whether the kubelet's rate is the counter's growth over a whole number of seconds.
// Azure's virtual kubelet cuts 9.99 s to 9 before it divides, so its rate is too high.
func (s *series) isDividedByWholeSeconds(r *reading) bool {
	growth, rate := float64(s.growth(r)), float64(r.Rate)
	return r.Rate > 0 && math.Abs(growth/math.Round(growth/rate)-rate) < 2
}
