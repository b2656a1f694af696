package watchlog

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

const (
	// tick is how often a watcher gets a bookmark. A blocked watcher is checked as often for being too far behind.
	tick      = 5 * time.Second
	batchSize = 256
)

type watcher struct {
	log       *Log
	query     usage.Query
	objects   usage.WatchObjects
	bookmarks bool

	// initial has the first items, until they are sent.
	initial []*usage.Item
	// position is the version of the last change that was dealt with.
	position uint64
	events   chan watch.Event
	ticks    <-chan time.Time
	done     <-chan struct{}
	stop     context.CancelFunc
}

func (w *watcher) Stop()                          { w.stop() }
func (w *watcher) ResultChan() <-chan watch.Event { return w.events }

// Watch streams the changes that a query selects.
func (l *Log) Watch(
	ctx context.Context, query usage.Query, options *internalversion.ListOptions,
	objects usage.WatchObjects, initial usage.InitialItems,
) (watch.Interface, error) {
	var from uint64
	if version := options.ResourceVersion; version != "" {
		var err error
		from, err = strconv.ParseUint(version, 10, 64)
		if err != nil {
			return nil, apierrors.NewBadRequest(
				fmt.Sprintf("resourceVersion %q is not a number", reason.Printable(version, 64)))
		}
	}
	sendInitial := usage.SendsInitialItems(options)

	ctx, stop := context.WithCancel(ctx)
	w := &watcher{
		log: l, query: query, objects: objects, bookmarks: options.AllowWatchBookmarks,
		position: from, events: make(chan watch.Event, 16), done: ctx.Done(), stop: stop,
	}
	if sendInitial {
		w.initial, w.position = l.snapshot(&query)
		initial.Found(w.initial)
		if err := query.Err(); err != nil {
			stop()
			return nil, err
		}
	} else if from == 0 {
		w.position = l.Version()
	}
	markEnd := options.SendInitialEvents != nil && w.bookmarks
	go l.contained(func() {
		defer close(w.events)
		defer stop()
		ticker := time.NewTicker(tick)
		defer ticker.Stop()
		w.ticks = ticker.C
		if sendInitial {
			sent := w.sendInitial(markEnd, initial.Sent)
			if !sent {
				return
			}
		}
		w.follow()
	})
	return w, nil
}

func (l *Log) snapshot(query *usage.Query) (items []*usage.Item, version uint64) {
	l.mu.RLock()
	all, version := slices.Collect(maps.Values(l.published)), l.latest
	l.mu.RUnlock()
	items = slices.DeleteFunc(all, func(item *usage.Item) bool { return query.Cancelled() || !query.Matches(item) })
	return slices.SortedFunc(slices.Values(items), func(a, b *usage.Item) int { return a.Compare(b.Position) }), version
}

// since appends the next changes after a version to batch, up to its capacity.
// It reports false if the log does not reach back to that version.
func (l *Log) since(version uint64, batch []change) (_ []change, grown <-chan struct{}, ok bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if version > l.latest || l.latest-version > uint64(len(l.changes)) {
		return nil, nil, false
	}
	pending := l.changes[uint64(len(l.changes))-(l.latest-version):]
	return append(batch, pending[:min(len(pending), cap(batch))]...), l.grown, true
}

func (w *watcher) sendInitial(markEnd bool, sent func()) bool {
	defer sent()
	items := w.initial
	w.initial = nil
	for _, item := range items {
		delivered := w.send(watch.Added, w.objects.Of(item))
		if !delivered {
			return false
		}
	}
	if !markEnd {
		return true
	}
	return w.sendBookmark(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
}

// follow sends each new change, until the client leaves or is too far behind.
func (w *watcher) follow() {
	buffer := make([]change, 0, batchSize)
	for {
		batch, grown, ok := w.log.since(w.position, buffer)
		if !ok {
			expired := apierrors.NewResourceExpired(fmt.Sprintf(
				"resource version %d is too old, or from another metrics-server process; list again", w.position))
			w.send(watch.Error, &expired.ErrStatus)
			return
		}
		for _, c := range batch {
			w.position++
			delivered := w.sendChange(c)
			if !delivered {
				return
			}
		}
		if len(batch) == batchSize && !w.query.Cancelled() {
			continue
		}
		select {
		case <-w.done:
			return
		case <-grown:
		case <-w.ticks:
			if !w.bookmarks {
				continue
			}
			delivered := w.sendBookmark(nil)
			if !delivered {
				return
			}
		}
	}
}

// sendChange shows an object that enters or leaves the selection as added or deleted.
func (w *watcher) sendChange(c change) bool {
	wasSelected := c.before != nil && w.query.Matches(c.before)
	isSelected := c.after != nil && w.query.Matches(c.after)
	switch {
	case wasSelected && isSelected:
		return w.send(watch.Modified, w.objects.Of(c.after))
	case isSelected:
		return w.send(watch.Added, w.objects.Of(c.after))
	case wasSelected:
		last := *c.before
		last.Version = w.position
		return w.send(watch.Deleted, w.objects.Of(&last))
	}
	return true
}

func (w *watcher) sendBookmark(annotations map[string]string) bool {
	bookmark := w.objects.Blank()
	metadata, err := meta.Accessor(bookmark)
	if err != nil {
		return false
	}
	metadata.SetResourceVersion(usage.FormatVersion(w.position))
	metadata.SetAnnotations(annotations)
	return w.send(watch.Bookmark, bookmark)
}

// send reports false if the client is gone, or too slow ever to catch up.
func (w *watcher) send(kind watch.EventType, object runtime.Object) bool {
	for {
		select {
		case w.events <- watch.Event{Type: kind, Object: object}:
			return true
		case <-w.done:
			return false
		case <-w.ticks:
			if _, _, ok := w.log.since(w.position, nil); !ok {
				return false
			}
		}
	}
}
