package scraper

import (
	"container/heap"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// queue is a heap of targets, with the one that is due first on top. Its user locks it.
type queue []*target

func (q *queue) add(t *target) { heap.Push(q, t) }

// remove reports whether the target was in the queue.
func (q *queue) remove(t *target) bool {
	if t.place >= len(*q) || (*q)[t.place] != t {
		return false
	}
	heap.Remove(q, t.place)
	return true
}

func (q *queue) hasDue(now sample.Instant) bool {
	// The timer and the phases follow different clocks, which may differ slightly.
	return len(*q) > 0 && (*q)[0].due <= now.Add(tick/10)
}

// The rest is heap.Interface.

func (q *queue) Len() int           { return len(*q) }
func (q *queue) Less(i, j int) bool { return (*q)[i].due < (*q)[j].due }

func (q *queue) Swap(i, j int) {
	targets := *q
	targets[i], targets[j] = targets[j], targets[i]
	targets[i].place, targets[j].place = i, j
}

func (q *queue) Push(item any) {
	t, _ := item.(*target)
	t.place, *q = len(*q), append(*q, t)
}

func (q *queue) Pop() any {
	last := len(*q) - 1
	t := (*q)[last]
	(*q)[last], *q = nil, (*q)[:last]
	return t
}
