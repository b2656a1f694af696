package connections

import (
	"sync"
	"time"
)

const (
	// maxStall is how long any client may take to accept one write.
	maxStall = 15 * time.Second

	// A client is slow if one write has waited for slowWrite, or all writes together have waited for slowTotal.
	slowWrite = 2 * time.Second
	slowTotal = 10 * time.Second
)

// stallDetector times one write after another, and calls disconnect if one takes maxStall. It uses a timer, since
// write deadlines belong to net/http. It is safe for concurrent use.
type stallDetector struct {
	disconnect func()

	mu sync.Mutex
	// writingSince is zero between writes. waited is the total time of the writes that have ended.
	writingSince time.Time
	waited       time.Duration
	alarm        *time.Timer
}

func (d *stallDetector) beginWrite() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.writingSince = time.Now()
	if d.alarm == nil {
		d.alarm = time.AfterFunc(maxStall, d.disconnect)
	} else {
		d.alarm.Reset(maxStall)
	}
}

func (d *stallDetector) endWrite() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.alarm.Stop()
	d.waited += time.Since(d.writingSince)
	d.writingSince = time.Time{}
}

func (d *stallDetector) isSlow() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.writingSince.IsZero() {
		return false
	}
	current := time.Since(d.writingSince)
	return current >= slowWrite || d.waited+current >= slowTotal
}
