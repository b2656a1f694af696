package memtune

import (
	"testing"
	"time"
)

func TestHeadroomShrinksAsTheHeapGrows(t *testing.T) {
	for mebibytes, want := range map[uint64]int{0: 150, 12: 100, 24: 50, 50: 30, 4000: 30} {
		if got := percentFor(mebibytes<<20, false); got != want {
			t.Errorf("at %d MiB, got %d%%, want %d%%", mebibytes, got, want)
		}
	}
}

func TestHeadroomGrowsOnlyWhileCollectionsAreFrequent(t *testing.T) {
	var pace collectionPace
	start := time.Now()
	for _, step := range []struct{ second, cycles, want int }{{0, 1, 30}, {10, 2, 30}, {11, 3, 100}, {13, 3, 100}, {14, 3, 30}, {20, 4, 30}} {
		busy := pace.busy(uint64(step.cycles), start.Add(time.Duration(step.second)*time.Second))
		if got := percentFor(1<<30, busy); got != step.want {
			t.Errorf("at second %d, got %d%%, want %d%%", step.second, got, step.want)
		}
	}
}
