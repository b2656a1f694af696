package kubelet

import (
	"net/http"
	"time"

	"github.com/metricsserver/metrics-server/internal/mono"
	"github.com/metricsserver/metrics-server/internal/sample"
)

// clockTolerance covers the drift between two scrapes.
const clockTolerance = time.Second

// Clock is what a response shows of the kubelet's clock.
type Clock struct {
	// Sent and Received are the request's times on that clock, to within a second.
	// The distance between those of two responses is exact, unless Moved is set.
	Sent, Received sample.Time
	// Moved is set if the clock was set since the last call of Link.Clock.
	Moved bool
}

// clockWatch follows a kubelet's clock by the Date of its responses. A window
// across a step of that clock would give a wrong rate. The zero value is ready.
type clockWatch struct {
	Clock
	// The kubelet's clock was between low and high ahead of our monotonic one at the
	// last Date. offset is an estimate, kept for as long as the Dates allow it.
	low, high, offset time.Duration
	dated             bool
}

func (w *clockWatch) observe(header http.Header, sent, received mono.Instant) {
	if w.offset == 0 {
		w.offset = time.Duration(time.Now().UnixNano()) - time.Duration(mono.Now())
	}
	if date, err := time.Parse(http.TimeFormat, header.Get("Date")); err == nil {
		theirs := time.Duration(date.UnixNano())
		low, high := theirs-time.Duration(received), theirs+time.Second-time.Duration(sent)
		stepped := w.dated && (low > w.high+clockTolerance || high < w.low-clockTolerance)
		if !w.dated || stepped || w.offset < low-clockTolerance || w.offset > high+clockTolerance {
			w.offset = min(max(w.offset, low), high)
		}
		w.low, w.high, w.dated, w.Moved = low, high, true, w.Moved || stepped
	}
	w.Sent, w.Received = w.theirTime(sent), w.theirTime(received)
}

func (w *clockWatch) theirTime(ours mono.Instant) sample.Time {
	return sample.TimeOf(time.Unix(0, int64(ours.Add(w.offset))))
}

// Clock describes the last response.
func (l *Link) Clock() Clock {
	clock := l.clock.Clock
	l.clock.Moved = false
	return clock
}
