package sample

import (
	"math"
	"time"
)

// Instant is a moment on this process's monotonic clock. Its own type keeps it from
// being compared with a Time.
type Instant int64

// LongAgo is before every reading, with room left to subtract it from one.
const LongAgo Instant = math.MinInt64 / 2

var epoch = time.Now()

// Now reads our clock.
func Now() Instant { return Instant(time.Since(epoch)) }

// Sub returns the time from earlier to i.
func (i Instant) Sub(earlier Instant) time.Duration { return time.Duration(i - earlier) }

// Add returns the instant d after i.
func (i Instant) Add(d time.Duration) Instant { return i + Instant(d) }
