package kubelet

import (
	"net/http"
	"time"

	"github.com/metricsserver/metrics-server/internal/mono"
)

// clockTolerance covers the drift between two scrapes.
const clockTolerance = time.Second

// clockWatch notices when a kubelet's clock is set, from the Date of its replies.
// A window across such a step would give a wrong rate. How far the clock is from
// ours does not matter; only that the distance changes. The zero value is ready.
type clockWatch struct {
	// The distance lay between low and high at the last reply.
	low, high time.Duration
	known     bool
	moved     bool
}

func (w *clockWatch) observe(header http.Header, sent, received mono.Instant) {
	date, err := time.Parse(http.TimeFormat, header.Get("Date"))
	if err != nil {
		return
	}
	theirs := time.Duration(date.UnixNano())
	low, high := theirs-time.Duration(received), theirs+time.Second-time.Duration(sent)
	if w.known && (low > w.high+clockTolerance || high < w.low-clockTolerance) {
		w.moved = true
	}
	w.low, w.high, w.known = low, high, true
}

// ClockMoved reports whether the kubelet's clock was set since the last call.
func (l *Link) ClockMoved() bool {
	moved := l.clock.moved
	l.clock.moved = false
	return moved
}
