package sizing

import "math"

const (
	percentile = 0.95
	bins       = 12

	// A level is a CPU rate on a logarithmic scale. Each level is 7% above the one before, so rounding a rate to a
	// level is off by at most 3.5%. Level 0 stands for an idle container, and level 255 is about 4,700 cores.
	levelsPerDoubling = 10
	idleNanoCores     = 100_000

	// The next two values gave the smallest errors on simulated loads such as those of the tests.

	// minDistance is a share of all samples. It keeps the cost of a merge finite for the bins at the percentile.
	minDistance = 0.008
	// maxSpread is how many levels a bin's samples are assumed to reach above and below the bin's own level.
	maxSpread = 1.4
)

// histogram counts CPU samples by level. It has only 12 bins, where one for each level would take 256. When it needs
// one more, it merges the two neighbouring bins that matter least to the percentile. So the bins are narrow near the
// percentile, and wide far from it. The zero value is empty.
type histogram struct {
	// The bins in use come first, from the highest level down. The others have a count of zero.
	counts [bins]uint16
	levels [bins]uint8
}

type bin struct{ level, count int }

func levelOf(nanoCores int64) int {
	level := math.Log2(float64(max(nanoCores, idleNanoCores))/idleNanoCores) * levelsPerDoubling
	return min(int(math.Round(level)), math.MaxUint8)
}

func nanoCoresAt(level float64) int64 {
	if level <= 0 {
		return 0
	}
	return int64(idleNanoCores * math.Exp2(level/levelsPerDoubling))
}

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

	// Insert a new bin, in a copy that has room for it.
	var all [bins + 1]bin
	for i := range bins {
		all[i] = bin{level: int(h.levels[i]), count: int(h.counts[i])}
	}
	copy(all[at+1:], all[at:])
	all[at] = bin{level: level, count: 1}
	if all[bins].count > 0 {
		mergeCheapestPair(&all, h.total()+1)
	}
	for i, b := range all[:bins] {
		h.levels[i], h.counts[i] = uint8(b.level), uint16(b.count)
	}
}

// mergeCheapestPair merges two neighbouring bins, which frees the last one. A merge is cheap if the two levels are
// close, and if many samples lie between the pair and the percentile.
func mergeCheapestPair(all *[bins + 1]bin, total int) {
	// A rank is a position among all samples, counted from the highest.
	wantedRank := float64(total) * (1 - percentile)
	cheapest, lowestCost := 0, math.Inf(1)
	above := 0
	for i := range bins {
		firstRank, lastRank := float64(above), float64(above+all[i].count+all[i+1].count)
		distance := minDistance * float64(total)
		if firstRank > wantedRank {
			distance += firstRank - wantedRank
		} else if lastRank < wantedRank {
			distance += wantedRank - lastRank
		}
		gap := all[i].level - all[i+1].level
		cost := float64(gap*gap) / distance
		if cost < lowestCost {
			cheapest, lowestCost = i, cost
		}
		above += all[i].count
	}
	upper, lower := all[cheapest], all[cheapest+1]
	count := upper.count + lower.count
	meanLevel := (upper.level*upper.count + lower.level*lower.count + count/2) / count
	copy(all[cheapest:], all[cheapest+1:])
	all[cheapest] = bin{level: meanLevel, count: count}
}

// halve divides all counts by two, so that the samples so far weigh half as much as later ones.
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

// percentile estimates the rate, in nanocores, that 95% of the samples do not exceed.
func (h *histogram) percentile() int64 {
	wantedRank := int(float64(h.total()) * (1 - percentile))
	above := 0
	for i, count := range h.counts {
		if wantedRank < above+int(count) {
			position := (float64(wantedRank-above) + 0.5) / float64(count)
			return nanoCoresAt(h.levelWithin(i, position))
		}
		above += int(count)
	}
	return 0
}

// levelWithin estimates the level of one sample in a bin. Its position is 0 for the highest sample, and 1 for the
// lowest. A merged bin has samples of several levels. They are assumed to reach halfway to the next bin on each side.
func (h *histogram) levelWithin(i int, position float64) float64 {
	level := float64(h.levels[i])
	if h.counts[bins-1] == 0 {
		// While a bin is free, there is no need to merge.
		return level
	}
	neighbour := min(i+1, bins-1)
	if position < 0.5 {
		neighbour = max(i-1, 0)
	}
	spread := min(math.Abs(float64(h.levels[neighbour])-level)/2, maxSpread)
	return level + (1-2*position)*spread
}
