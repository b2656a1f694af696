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
	// moved is set from a step of the clock until takeMoved is called.
	moved bool
}

// observe returns a request's times on the kubelet's clock, to within a second.
// The distance between those of two responses is exact, unless the clock has moved.
func (w *clockWatch) observe(r kubelet.Response) (sent, received sample.Time) {
	if w.offset == 0 {
		w.offset = time.Duration(time.Now().UnixNano()) - time.Duration(sample.Now())
	}
	if !r.Date.IsZero() {
		theirs := time.Duration(r.Date.UnixNano())
		low, high := theirs-time.Duration(r.Received), theirs+time.Second-time.Duration(r.Sent)
		stepped := w.dated && (low > w.high+clockTolerance || high < w.low-clockTolerance)
		if !w.dated || stepped || w.offset < low-clockTolerance || w.offset > high+clockTolerance {
			w.offset = min(max(w.offset, low), high)
		}
		w.low, w.high, w.dated, w.moved = low, high, true, w.moved || stepped
	}
	return w.theirTime(r.Sent), w.theirTime(r.Received)
}

func (w *clockWatch) theirTime(ours sample.Instant) sample.Time {
	return sample.TimeOf(time.Unix(0, int64(ours.Add(w.offset))))
}

// takeMoved reports whether the clock was set since the last call.
func (w *clockWatch) takeMoved() (moved bool) {
	moved, w.moved = w.moved, false
	return moved
}
