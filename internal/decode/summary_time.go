package decode

import (
	"time"

	"github.com/metricsserver/metrics-server/internal/sample"
)

// day remembers the date of the last time read. Most times in a reply share it,
// and only their time of day need be worked out. The zero value knows none.
type day struct {
	date     [len("2006-01-02T")]byte
	midnight sample.Time
}

// parse reads an RFC 3339 time, as time.Time does.
func (d *day) parse(text []byte) (sample.Time, bool) {
	sinceMidnight, plain := timeOfDay(text[min(len(d.date), len(text)):])
	if plain && d.midnight != 0 && d.date == [len(d.date)]byte(text) {
		return d.midnight + sinceMidnight, true
	}
	var t time.Time
	if t.UnmarshalText(text) != nil {
		return 0, false
	}
	at := sample.TimeOf(t)
	if plain && at > sinceMidnight {
		d.date, d.midnight = [len(d.date)]byte(text), at-sinceMidnight
	}
	return at, true
}

// timeOfDay reads exactly the form 15:04:05Z.
func timeOfDay(text []byte) (_ sample.Time, plain bool) {
	if len(text) != len("15:04:05Z") || text[2] != ':' || text[5] != ':' || text[8] != 'Z' {
		return 0, false
	}
	pair := func(i int) sample.Time {
		if text[i]-'0' > 9 || text[i+1]-'0' > 9 {
			return 100
		}
		return sample.Time((text[i]-'0')*10 + text[i+1] - '0')
	}
	hour, minute, second := pair(0), pair(3), pair(6)
	return 1000 * (3600*hour + 60*minute + second), hour < 24 && minute < 60 && second < 60
}

// sampleTime reports false for a time that is given and is not believable.
func (r *summaryReader) sampleTime(into *sample.Time) (sound bool) {
	at, state := r.time()
	*into = at
	return at != 0 || state == null
}

func (r *summaryReader) time() (sample.Time, presence) {
	text, state := r.text()
	if state != present {
		return 0, state
	}
	at, ok := r.lastDay.parse(text)
	if !ok {
		return 0, wrongType
	}
	return at, present
}
