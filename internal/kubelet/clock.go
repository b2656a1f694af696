package kubelet

import (
	"time"

	"github.com/metricsserver/metrics-server/internal/sample"
)

// clockTolerance covers the drift between two scrapes.
const clockTolerance = time.Second

// Clock follows a kubelet's clock by the Date of its responses. A window
// across a step of that clock would give a wrong rate. The zero value is ready.
type Clock struct {
	// The kubelet's clock was between low and high ahead of our monotonic one at the
	// last Date. offset is an estimate, kept for as long as the Dates allow it.
	low, high, offset time.Duration
	dated             bool
}

// Observe returns a request's times on the kubelet's clock, to within a second.
// The distance between those of two responses is exact, unless the clock has stepped.
func (c *Clock) Observe(r Response) (sent, received sample.Time, stepped bool) {
	if c.offset == 0 {
		c.offset = time.Duration(time.Now().UnixNano()) - time.Duration(sample.Now())
	}
	if !r.Date.IsZero() {
		theirs := time.Duration(r.Date.UnixNano())
		low, high := theirs-time.Duration(r.Received), theirs+time.Second-time.Duration(r.Sent)
		stepped = c.dated && (low > c.high+clockTolerance || high < c.low-clockTolerance)
		if !c.dated || stepped || c.offset < low-clockTolerance || c.offset > high+clockTolerance {
			c.offset = min(max(c.offset, low), high)
		}
		c.low, c.high, c.dated = low, high, true
	}
	return c.theirTime(r.Sent), c.theirTime(r.Received), stepped
}

func (c *Clock) theirTime(ours sample.Instant) sample.Time {
	return sample.TimeOf(time.Unix(0, int64(ours.Add(c.offset))))
}
