package memtune

import "testing"

func TestHeadroomShrinksAsTheHeapGrows(t *testing.T) {
	for mebibytes, want := range map[uint64]int{0: 100, 8: 100, 24: 50, 50: 20, 4000: 20} {
		if got := percentFor(mebibytes << 20); got != want {
			t.Errorf("at %d MiB, got %d%%, want %d%%", mebibytes, got, want)
		}
	}
}
