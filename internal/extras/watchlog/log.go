// Package watchlog turns a usage.Source into a stream of changes, for watches.
//
//   - To publish an item is to give it the next resource version, and to record the change.
//   - A change is one object that was added, modified or deleted.
//   - A [Log] keeps the last published item of every object, and a limited number of recent changes.
//   - A watcher is one client's position in those changes. A slow watcher uses no extra memory. Once the log no longer
//     has its next change, its watch ends.
package watchlog

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/panics"
	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

const (
	// The log keeps changesPerObject changes for each object, and at least minChanges in all. An object changes about
	// once in each resolution.
	changesPerObject = 2
	minChanges       = 4096
)

// change has no before if the object is new, and no after if it is gone.
type change struct{ before, after *usage.Item }

// subject is what may have changed: either one object, or everything on one node.
type subject struct {
	node   string
	object inventory.Position
}

// Log is safe for concurrent use.
type Log struct {
	source  usage.Source
	onPanic func()

	dirtyMu sync.Mutex
	dirty   map[subject]struct{}
	wake    chan struct{}

	mu        sync.RWMutex
	published map[inventory.Position]*usage.Item
	// changes have consecutive resource versions. latest is the version of the last one.
	changes []change
	latest  uint64
	// grown is closed and replaced when there are new changes.
	grown chan struct{}
}

// New returns an empty log. It reads an object from source after Touch or TouchNode has named it. onPanic is called
// when a change is lost, or a watch ends, because of a panic.
func New(source usage.Source, onPanic func()) *Log {
	return &Log{
		source: source, onPanic: onPanic, dirty: map[subject]struct{}{}, wake: make(chan struct{}, 1),
		published: map[inventory.Position]*usage.Item{}, grown: make(chan struct{}),
		// Versions begin at the start time in nanoseconds. So a version from another process is far outside this log,
		// and is treated as expired.
		latest: uint64(time.Now().UnixNano()),
	}
}

// Touch says that an object may have changed or gone.
func (l *Log) Touch(namespace, name string) {
	l.mark(subject{object: inventory.Position{Namespace: namespace, Name: name}})
}

// TouchNode says that anything that a node reports may have changed.
func (l *Log) TouchNode(node string) { l.mark(subject{node: node}) }

func (l *Log) mark(s subject) {
	l.dirtyMu.Lock()
	l.dirty[s] = struct{}{}
	l.dirtyMu.Unlock()
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// Run publishes changes until ctx ends.
func (l *Log) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
		}
		l.dirtyMu.Lock()
		dirty := l.dirty
		l.dirty = map[subject]struct{}{}
		l.dirtyMu.Unlock()
		for s := range dirty {
			l.contained(func() { l.refresh(s) })
		}
	}
}

// contained runs work and recovers from a panic. Outside a request's goroutine, a panic would end the process.
func (l *Log) contained(work func()) {
	err := panics.Contain("serving a watch", work)
	if err != nil {
		l.onPanic()
	}
}

// refresh reads a subject from the source, publishes what has changed, and wakes the watchers.
func (l *Log) refresh(s subject) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before, exists := l.latest, false
	query := usage.Query{PodQuery: inventory.PodQuery{Node: s.node, Namespace: s.object.Namespace, Name: s.object.Name}}
	for item, absence := range l.source(query) {
		exists = true
		if absence.Reason == reason.None {
			l.publish(item)
		} else {
			l.unpublish(item.Position)
		}
	}
	if !exists {
		l.unpublish(s.object)
	}
	if l.latest != before {
		close(l.grown)
		l.grown = make(chan struct{})
	}
}

func (l *Log) publish(item *usage.Item) {
	before := l.published[item.Position]
	if before != nil && before.SameContent(item) {
		return
	}
	after := item.Clone()
	after.Version = l.latest + 1
	if before != nil {
		after.Created = before.Created
	}
	l.published[item.Position] = after
	l.append(change{before, after})
}

func (l *Log) unpublish(at inventory.Position) {
	if before := l.published[at]; before != nil {
		delete(l.published, at)
		l.append(change{before: before})
	}
}

func (l *Log) append(c change) {
	l.latest++
	l.changes = append(l.changes, c)
	if excess := len(l.changes) - max(minChanges, changesPerObject*len(l.published)); excess > 0 {
		clear(l.changes[:excess])
		l.changes = l.changes[excess:]
	}
}

// Version returns the resource version of the latest change.
func (l *Log) Version() uint64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.latest
}

// Select is a usage.Source of published items, which have resource versions. Lists must use it. If a list showed an
// item that was never published, a watch that continues from that list might never get the item's deletion.
func (l *Log) Select(query usage.Query) iter.Seq2[*usage.Item, usage.Absence] {
	return func(yield func(*usage.Item, usage.Absence) bool) {
		for item, absence := range l.source(query) {
			if absence.Reason == reason.None {
				published := l.publishIfChanged(item)
				switch {
				case published == nil:
					absence.Reason = reason.WaitingForScrape
				case published.ScrapeFailure == item.ScrapeFailure:
					item = published
				default:
					item.Version, item.Created = published.Version, published.Created
				}
			}
			if !yield(item, absence) {
				return
			}
		}
	}
}

// publishIfChanged returns the published form of an item from the source. It returns nil if the object has lost its
// metrics, or has changed its labels or its node, in the meantime.
func (l *Log) publishIfChanged(live *usage.Item) *usage.Item {
	lookUp := func() *usage.Item {
		l.mu.RLock()
		defer l.mu.RUnlock()
		return l.published[live.Position]
	}
	if published := lookUp(); published != nil && published.SameContent(live) {
		return published
	}
	l.refresh(subject{object: live.Position})
	if published := lookUp(); published != nil && published.Labels == live.Labels && published.Node == live.Node {
		return published
	}
	return nil
}
