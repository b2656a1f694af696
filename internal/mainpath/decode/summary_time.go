package decode

import (
	"time"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// sampleTime reads the time of a sample. It reports false if the value is neither a plausible time nor null.
func (r *summaryReader) sampleTime(into *sample.Time) (valid bool) {
	at, state := r.time()
	*into = at
	return at != 0 || state == null
}

func (r *summaryReader) time() (sample.Time, presence) {
	text, state := r.text()
	if state != present {
		return 0, state
	}
	var at time.Time
	if at.UnmarshalText(text) != nil {
		return 0, wrongType
	}
	return sample.TimeOf(at), present
}
