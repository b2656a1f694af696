package kubelet

import (
	"time"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// clockTolerance is how far two clocks may drift apart between two scrapes.
const clockTolerance = time.Second

// Clock follows a kubelet's clock, using the Date header of its responses. If that clock jumps between two samples, a
// rate from them would be wrong. The zero value is ready for use.
type Clock struct {
	// offset is our estimate of the kubelet's clock minus our monotonic one. It changes only if a Date contradicts it.
	offset time.Duration
	// The last Date showed that the true offset is between low and high. hasDate is whether there has been a Date.
	low, high time.Duration
	hasDate   bool
}

// Observe returns when a request was sent and received, on the kubelet's clock. These times may be wrong by a second.
// The error is the same for every response, so differences are exact unless the clock has jumped.
func (c *Clock) Observe(r Response) (sent, received sample.Time, jumped bool) {
	if c.offset == 0 {
		c.offset = time.Duration(time.Now().UnixNano()) - time.Duration(sample.Now())
	}
	if !r.Date.IsZero() {
		theirs := time.Duration(r.Date.UnixNano())
		// The Date was written between Sent and Received, and was rounded down to a second.
		low := theirs - time.Duration(r.Received)
		high := theirs + time.Second - time.Duration(r.Sent)
		jumped = c.hasDate && (low > c.high+clockTolerance || high < c.low-clockTolerance)
		if !c.hasDate || jumped || c.offset < low-clockTolerance || c.offset > high+clockTolerance {
			c.offset = min(max(c.offset, low), high)
		}
		c.low, c.high, c.hasDate = low, high, true
	}
	return c.theirTime(r.Sent), c.theirTime(r.Received), jumped
}

func (c *Clock) theirTime(ours sample.Instant) sample.Time {
	return sample.TimeOf(time.Unix(0, int64(ours.Add(c.offset))))
}
