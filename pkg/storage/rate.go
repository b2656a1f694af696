package storage

import (
	"math"
	"time"
)

const (
	core      = 1_000_000_000
	millicore = core / 1000

	// These limits are far above any real machine, and far below an overflow.
	maxCores       = 4096
	maxTrafficRate = 1 << 40
	maxWindow      = 30 * 24 * time.Hour
)

// rateOver returns the growth per second. Whole-second times only bound it; the
// kubelet's own rate comes from exact times, and is better where it fits the bounds.
func rateOver(growth int64, window time.Duration, times stamp, ownRate int64) int64 {
	if times == wholeSeconds && fitsWholeSeconds(growth, window, ownRate) {
		return ownRate
	}
	return int64(math.Round(float64(growth) / window.Seconds()))
}

func fitsWholeSeconds(growth int64, window time.Duration, ownRate int64) bool {
	amount, seconds, own := float64(growth), window.Seconds(), float64(ownRate)
	return own > 0 && amount/(seconds+1) <= own && own <= amount/(seconds-1) && !isOverWholeSeconds(amount, own)
}

// isOverWholeSeconds reports whether a provider cut the time to whole seconds before it
// divided. Its rate then knows no more than we do, and is biased upwards. Only rounding to
// nanocores is allowed for, since exact times also come near a whole number now and then.
func isOverWholeSeconds(amount, rate float64) bool {
	return math.Abs(amount/math.Round(amount/rate)-rate) < 2
}

// exceedsCapacity reports whether a rate is more than the node says that it has.
// That may be true, since a node's stated capacity may be less than its hardware.
func (r *reading) exceedsCapacity(rate int64) bool {
	return !r.ofBytes && r.machine.Cores > 0 && float64(rate)/core > 1.25*float64(r.machine.Cores)
}

// rateCeiling is the rate above which a counter must have jumped.
func (r *reading) rateCeiling() int64 {
	switch {
	case r.ofBytes:
		return maxTrafficRate
	case r.machine.Cores <= 0 || r.machine.Cores > maxCores:
		return maxCores * core
	}
	return max(4*r.machine.Cores, 64) * core
}
