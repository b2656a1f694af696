package sizing

import (
	"math"

	"github.com/metricsserver/metrics-server/internal/common/report"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

const (
	// week is in seconds, as record.observed is.
	week = 7 * 24 * 60 * 60
	// The weight of a CPU sample halves after each halfLife. After a week it is 1/16, which is about the 5% that the
	// percentile ignores.
	halfLife = week / 4

	// Kernels count memory in pages of at least this size. So a peak in pages is exact, up to 16 TiB.
	pageSize = 4096
)

// record is what is remembered of one container. It takes 56 bytes, and has no pointer for the garbage collector to
// follow.
type record struct {
	key key
	// observed is in seconds. It is also the clock by which older load fades.
	observed uint32
	// peak is the highest working set of the current week, and earlierPeak that of the week before. Both are in pages.
	peak, earlierPeak uint32
	cpu               histogram
}

func newRecord(k key, first usage.Usage) record {
	r := record{key: k, peak: pagesOf(first.Memory)}
	r.cpu.add(first.NanoCores)
	return r
}

func pagesOf(bytes int64) uint32 {
	return uint32(min((uint64(bytes)+pageSize-1)/pageSize, math.MaxUint32))
}

// add records a value, and adds seconds to the observed time. If seconds is zero, only the value's memory counts.
func (r *record) add(u usage.Usage, seconds uint32) {
	before := r.observed
	r.observed += seconds
	if r.observed/halfLife != before/halfLife {
		r.cpu.halve()
	}
	if r.observed/week != before/week {
		r.earlierPeak, r.peak = r.peak, 0
	}
	r.peak = max(r.peak, pagesOf(u.Memory))
	if seconds > 0 {
		r.cpu.add(u.NanoCores)
	}
}

func (r *record) describe() *report.Observed {
	return &report.Observed{
		Seconds:      int64(r.observed),
		P95NanoCores: r.cpu.percentile(),
		PeakBytes:    int64(max(r.peak, r.earlierPeak)) * pageSize,
	}
}
