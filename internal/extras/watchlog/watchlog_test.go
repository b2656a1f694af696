package watchlog

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
	"unique"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/metrics/pkg/apis/metrics"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// world is a source of pods on node n. A pod with no CPU is withheld.
type world struct {
	*Log
	t      *testing.T
	pods   map[string]*usage.Item
	panics int
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, pods: map[string]*usage.Item{}}
		w.Log = New(func(q usage.Query) iter.Seq2[*usage.Item, usage.Absence] {
			return func(yield func(*usage.Item, usage.Absence) bool) {
				for _, name := range slices.Sorted(maps.Keys(w.pods)) {
					item, absence := w.pods[name], usage.Absence{}
					if item.Usages[0].NanoCores == 0 {
						absence.Reason = reason.NotReported
					}
					if q.Matches(item) && !yield(item, absence) {
						return
					}
				}
			}
		}, func() { w.panics++ })
		go w.Run(t.Context())
		test(t, w)
	})
}

func (w *world) setQuietly(name, app string, cpu int64) {
	w.pods[name] = &usage.Item{
		Position: inventory.Position{Namespace: "ns", Name: name}, Node: unique.Make("n"),
		Labels: inventory.LabelsOf(map[string]string{"app": app}),
		Usages: []usage.Usage{{Name: unique.Make("c"), NanoCores: cpu}},
	}
}

func (w *world) set(name, app string, cpu int64) {
	w.setQuietly(name, app, cpu)
	w.TouchNode("n")
	synctest.Wait()
}

func unlimited() usage.InitialItems {
	return usage.InitialItems{Found: func([]*usage.Item) {}, Sent: func() {}}
}

func (w *world) watch(options internalversion.ListOptions) watch.Interface {
	watcher, err := w.Watch(w.t.Context(), usage.Query{PodQuery: inventory.PodQuery{Labels: options.LabelSelector}},
		&options, usage.WatchObjects{
			Of: (*usage.Item).Object, Blank: func() runtime.Object { return &metrics.PodMetrics{} },
		},
		unlimited())
	if err != nil {
		w.t.Fatal(err)
	}
	return watcher
}

// pending returns the events that have arrived, and the last version among them.
func pending(watcher watch.Interface) (events []string, version string) {
	for {
		synctest.Wait()
		select {
		case event, open := <-watcher.ResultChan():
			if !open {
				return append(events, "closed"), version
			}
			switch object := event.Object.(type) {
			case *metrics.PodMetrics:
				events, version = append(events, fmt.Sprint(event.Type, " ", object.Name,
					object.Annotations[metav1.InitialEventsAnnotationKey])), object.ResourceVersion
			case *metav1.Status:
				events = append(events, fmt.Sprint(event.Type, " ", object.Code))
			}
		default:
			return events, version
		}
	}
}

func expect(t *testing.T, watcher watch.Interface, want ...string) string {
	t.Helper()
	got, version := pending(watcher)
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	return version
}

func TestChangesAsSeenThroughASelector(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		watcher := w.watch(internalversion.ListOptions{
			LabelSelector: labels.SelectorFromSet(labels.Set{"app": "web"}), AllowWatchBookmarks: true,
		})
		w.set("a", "web", 1)
		w.set("a", "web", 1)
		w.set("a", "web", 2)
		midway := expect(t, watcher, "ADDED a", "MODIFIED a")
		w.set("a", "db", 2)
		w.set("a", "web", 2)
		w.set("a", "web", 0)
		w.set("b", "web", 1)
		delete(w.pods, "b")
		w.Touch("ns", "b")
		expect(t, watcher, "DELETED a", "ADDED a", "DELETED a", "ADDED b", "DELETED b")

		w.set("c", "db", 1)
		time.Sleep(tick)
		if version := expect(t, watcher, "BOOKMARK "); version != usage.FormatVersion(w.Version()) {
			t.Errorf("the bookmark is at %s, and the log at %d", version, w.Version())
		}
		expect(t, w.watch(internalversion.ListOptions{ResourceVersion: midway}), "MODIFIED a", "MODIFIED a",
			"DELETED a", "ADDED b", "DELETED b", "ADDED c")
	})
}

func TestWhereAWatchBegins(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.set("b", "web", 1)
		w.set("a", "web", 1)
		expect(t, w.watch(internalversion.ListOptions{}), "ADDED a", "ADDED b")
		expect(t, w.watch(internalversion.ListOptions{ResourceVersion: "0", SendInitialEvents: new(true)}),
			"ADDED a", "ADDED b")
		expect(t, w.watch(internalversion.ListOptions{
			ResourceVersion: "5", SendInitialEvents: new(true), AllowWatchBookmarks: true,
		}), "ADDED a", "ADDED b", "BOOKMARK true")
		expect(t, w.watch(internalversion.ListOptions{SendInitialEvents: new(false)}))
		for _, foreign := range []uint64{5, w.Version() + 1} {
			expect(t, w.watch(internalversion.ListOptions{ResourceVersion: strconv.FormatUint(foreign, 10)}),
				"ERROR 410", "closed")
		}
		if _, err := w.Watch(t.Context(), usage.Query{}, &internalversion.ListOptions{ResourceVersion: "x"},
			usage.WatchObjects{}, unlimited()); !apierrors.IsBadRequest(err) {
			t.Errorf("got %v", err)
		}
	})
}

func TestWhatAListShowsIsLaterDeleted(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setQuietly("a", "web", 1)
		var version uint64
		for item := range w.Select(usage.Query{}) {
			version = item.Version
		}
		watcher := w.watch(internalversion.ListOptions{ResourceVersion: strconv.FormatUint(version, 10)})
		w.set("a", "web", 0)
		expect(t, watcher, "DELETED a")
	})
}

func TestASlowWatcherIsDropped(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		watcher := w.watch(internalversion.ListOptions{})
		for cpu := range int64(2 * minChanges) {
			w.set("a", "web", cpu+1)
		}
		time.Sleep(tick)
		if events, _ := pending(watcher); len(events) > 20 || events[len(events)-1] != "closed" ||
			len(w.changes) > minChanges {
			t.Errorf("%d events were held for it, and the log has %d", len(events), len(w.changes))
		}
	})
}

func TestAPanicLosesOnlyOneChangeOrOneWatch(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		watcher := w.watch(internalversion.ListOptions{})
		broken, err := w.Watch(t.Context(), usage.Query{}, &internalversion.ListOptions{AllowWatchBookmarks: true},
			usage.WatchObjects{Of: (*usage.Item).Object, Blank: func() runtime.Object { panic("no bookmark") }},
			unlimited())
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(tick)
		expect(t, broken, "closed")

		w.pods["a"] = nil
		w.TouchNode("n")
		synctest.Wait()
		w.set("a", "web", 1)
		expect(t, watcher, "ADDED a")
		if w.panics != 2 {
			t.Errorf("%d panics were counted, want 2", w.panics)
		}
	})
}
