package inventory

import (
	"sync"
	"time"
)

// staleAfter is the age at which the inventory is stale. The normal pause between two watches is shorter.
const staleAfter = 5 * time.Second

// freshness says how current the records of one resource are. It is safe for concurrent use. Its age is zero until Run
// begins.
type freshness struct {
	mu       sync.Mutex
	watching bool
	// confirmed is the last time at which the records were known to be current.
	confirmed time.Time
}

func (f *freshness) confirm() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.confirmed = time.Now()
}

// setWatching records whether a working watch is open. When one ends, the records were current until that moment.
func (f *freshness) setWatching(watching bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.watching || watching {
		f.confirmed = time.Now()
	}
	f.watching = watching
}

func (f *freshness) age() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.watching || f.confirmed.IsZero() {
		return 0
	}
	return time.Since(f.confirmed)
}

// Age is how long ago both nodes and pods were last known to be current: zero while
// their watches work. Before the first lists, it counts from the start.
func (inv *Inventory) Age() time.Duration {
	return max(inv.nodesFreshness.age(), inv.podsFreshness.age())
}

// Stale reports whether changes to nodes or pods may have been missed.
func (inv *Inventory) Stale() bool { return inv.Synced() && inv.Age() > staleAfter }
