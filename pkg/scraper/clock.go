package scraper

import (
	"time"

	"github.com/metricsserver/metrics-server/internal/kubelet"
	"github.com/metricsserver/metrics-server/internal/sample"
)

// clockTolerance covers the drift between two scrapes.
const clockTolerance = time.Second

// clockWatch follows a kubelet's clock by the Date of its responses. A window
// across a step of that clock would give a wrong rate. The zero value is ready.
type clockWatch struct {
	// The kubelet's clock was between low and high ahead of our monotonic one at the
	// last Date. offset is an estimate, kept for as long as the Dates allow it.
	low, high, offset time.Duration
	dated             bool
}

// observe returns a request's times on the kubelet's clock, to within a second.
// The distance between those of two responses is exact, unless the clock has stepped.
func (w *clockWatch) observe(r kubelet.Response) (sent, received sample.Time, stepped bool) {
	if w.offset == 0 {
		w.offset = time.Duration(time.Now().UnixNano()) - time.Duration(sample.Now())
	}
	if !r.Date.IsZero() {
		theirs := time.Duration(r.Date.UnixNano())
		low, high := theirs-time.Duration(r.Received), theirs+time.Second-time.Duration(r.Sent)
		stepped = w.dated && (low > w.high+clockTolerance || high < w.low-clockTolerance)
		if !w.dated || stepped || w.offset < low-clockTolerance || w.offset > high+clockTolerance {
			w.offset = min(max(w.offset, low), high)
		}
		w.low, w.high, w.dated = low, high, true
	}
	return w.theirTime(r.Sent), w.theirTime(r.Received), stepped
}

func (w *clockWatch) theirTime(ours sample.Instant) sample.Time {
	return sample.TimeOf(time.Unix(0, int64(ours.Add(w.offset))))
}
