package sizing

import "math"

const (
	percentile = 0.95
	// levelsPerDoubling makes each level 12% higher than the last, so that rounding to one costs at most 6%.
	levelsPerDoubling = 6
	bins              = 12
)

// histogram counts CPU rates by level, on a logarithmic scale. It has room for only a few levels. When one more is
// needed, it joins the two neighbours that matter least to the percentile. The zero value is empty.
type histogram struct {
	// The bins in use come first, from the highest level down. The others have a count of zero.
	counts [bins]uint16
	levels [bins]uint8
}

type bin struct{ level, count int }

func levelOf(nanoCores int64) int {
	return min(int(math.Log2(float64(nanoCores)+1)*levelsPerDoubling+0.5), math.MaxUint8)
}

func nanoCoresAt(level uint8) int64 { return int64(math.Exp2(float64(level)/levelsPerDoubling)) - 1 }

func (h *histogram) total() (total int) {
	for _, count := range h.counts {
		total += int(count)
	}
	return total
}

func (h *histogram) add(nanoCores int64) {
	if h.total() == math.MaxUint16 {
		h.halve()
	}
	level := levelOf(nanoCores)
	at := 0
	for at < bins && h.counts[at] > 0 && int(h.levels[at]) > level {
		at++
	}
	if at < bins && (h.counts[at] == 0 || int(h.levels[at]) == level) {
		h.levels[at] = uint8(level)
		h.counts[at]++
		return
	}

	var all [bins + 1]bin
	for i := range bins {
		all[i] = bin{int(h.levels[i]), int(h.counts[i])}
	}
	copy(all[at+1:], all[at:])
	all[at] = bin{level, 1}
	if all[bins].count > 0 {
		joinCheapest(&all, h.total()+1)
	}
	for i, b := range all[:bins] {
		h.levels[i], h.counts[i] = uint8(b.level), uint16(b.count)
	}
}

// joinCheapest frees the last bin. It prefers two whose levels are close, and whose rates are far from the percentile
// in rank. If they had the percentile, its error would grow.
func joinCheapest(all *[bins + 1]bin, total int) {
	target := float64(total) * (1 - percentile)
	// This keeps the cost finite for the two bins that hold the percentile.
	leastDistance := float64(total) / 500
	cheapest, lowestCost := 0, math.Inf(1)
	above := 0
	for i := range bins {
		first, last := float64(above), float64(above+all[i].count+all[i+1].count)
		distance := leastDistance
		if first > target {
			distance += first - target
		} else if last < target {
			distance += target - last
		}
		cost := float64(all[i].level-all[i+1].level) / distance
		if cost < lowestCost {
			cheapest, lowestCost = i, cost
		}
		above += all[i].count
	}
	upper, lower := all[cheapest], all[cheapest+1]
	count := upper.count + lower.count
	meanLevel := (upper.level*upper.count + lower.level*lower.count + count/2) / count
	copy(all[cheapest:], all[cheapest+1:])
	all[cheapest] = bin{meanLevel, count}
}

// halve makes all that has been counted weigh half as much as what follows.
func (h *histogram) halve() {
	old, used := *h, 0
	*h = histogram{}
	for i, count := range old.counts {
		if count/2 > 0 {
			h.levels[used], h.counts[used] = old.levels[i], count/2
			used++
		}
	}
}

// percentile returns the rate, in nanocores, that 95% of those counted do not exceed.
func (h *histogram) percentile() int64 {
	allowedAbove := int(float64(h.total()) * (1 - percentile))
	above := 0
	for i, count := range h.counts {
		above += int(count)
		if above > allowedAbove {
			return nanoCoresAt(h.levels[i])
		}
	}
	return 0
}
