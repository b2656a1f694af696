package decode

import (
	"slices"
	"strconv"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// pressure holds the two lines of pressure stall information (PSI). The first is the share of time in which some tasks
// were stalled, and the second the share in which all were.
type pressure [2]struct {
	given bool
	share float64
}

// stallsOnly reads a cpu or io block for its pressure, and returns its time.
func (r *summaryReader) stallsOnly(waiting sample.Stat) (at sample.Time) {
	var stalls pressure
	for ok := r.enter('{') == present; ok && r.member(); {
		if string(r.key) == "time" {
			r.sampleTime(&at)
		} else {
			r.pressureOrSkip(true, &stalls)
		}
	}
	r.addPressure(waiting, at, stalls)
	return at
}

func (r *summaryReader) pressureOrSkip(wanted bool, into *pressure) {
	if !wanted || !r.options.Custom || string(r.key) != "psi" {
		r.skip()
		return
	}
	for ok := r.enter('{') == present; ok && r.member(); {
		switch string(r.key) {
		case "some":
			into[0].share, into[0].given = r.stallShare()
		case "full":
			into[1].share, into[1].given = r.stallShare()
		default:
			r.skip()
		}
	}
}

func (r *summaryReader) stallShare() (share float64, given bool) {
	for ok := r.enter('{') == present; ok && r.member(); {
		switch string(r.key) {
		case "total":
			var total int64
			r.amount(&total)
			r.sawPressure = r.sawPressure || total > 0
		case "avg60":
			text, _ := r.number()
			percent, err := strconv.ParseFloat(string(text), 64)
			share, given = percent/100, err == nil && percent <= 100
		default:
			r.skip()
		}
	}
	return share, given
}

func (r *summaryReader) addPressure(waiting sample.Stat, at sample.Time, stalls pressure) {
	for i, stall := range stalls {
		if stall.given && at != 0 {
			r.addGauge(sample.StatKey{Stat: waiting + sample.Stat(i)}, at, stall.share)
		}
	}
}

func (r *summaryReader) dropUnsupportedPressure() {
	if !r.sawPressure {
		r.report.Gauges = slices.DeleteFunc(r.report.Gauges,
			func(g sample.Gauge) bool { return g.Key.Stat.IsPressure() })
	}
}
