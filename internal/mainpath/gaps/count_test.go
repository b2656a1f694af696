package gaps

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// object is a pod, or without a namespace a node.
type object struct {
	namespace, name, node string
	why, scrapeFailure    reason.Reason
	isNew                 bool
}

func many(count int, like object) []object {
	objects := slices.Repeat([]object{like}, count)
	for i := range objects {
		objects[i].name += fmt.Sprint(i)
	}
	return objects
}

func sourceOf(objects []object) usage.Source {
	return func(usage.Query) iter.Seq2[*usage.Item, usage.Absence] {
		return func(yield func(*usage.Item, usage.Absence) bool) {
			for _, o := range objects {
				at := inventory.Position{Namespace: o.namespace, Name: o.name}
				if !yield(&usage.Item{Position: at, ScrapeFailure: o.scrapeFailure},
					usage.Absence{Reason: o.why, Node: o.node, IsNew: o.isNew}) {
					return
				}
			}
		}
	}
}

func censusOf(nodes, pods []object) *Census { return NewCensus(sourceOf(nodes), sourceOf(pods)) }

func TestWhatAPodListWarnsOf(t *testing.T) {
	const forbidden = reason.Forbidden
	for name, c := range map[string]struct {
		pods []object
		want string
	}{
		"a pod with metrics gives no warning": {pods: []object{{}}},
		"pods that wait for their first values give no warning": {
			pods: []object{{why: reason.WaitingForScrape}, {why: reason.WaitingForSecondSample}},
		},
		"a pod that is not running gives no warning": {pods: []object{{why: reason.NotRunning}}},
		"pods that have just started give no warning": {
			pods: []object{{why: reason.NotReported, isNew: true}, {why: reason.ZeroCPUCounter, isNew: true}},
		},
		"a new pod on a failing node gives a warning": {
			pods: []object{{}, {why: forbidden, scrapeFailure: forbidden, isNew: true}},
			want: "1 of 2 pods [forbidden]",
		},
		"some pods outside the selector give no warning": {pods: []object{{}, {why: reason.OutsideSelector}}},
		"a list with only pods outside the selector gives a warning": {
			pods: []object{{why: reason.OutsideSelector}}, want: "1 of 1 pods [outside_selector]",
		},
		"of two reasons, the warning names the more common one": {
			pods: append(many(1, object{why: reason.NoAddress}), many(5000, object{name: "web", why: forbidden})...),
			want: "no metrics for 5001 of 5001 pods, 5000 of them for one reason [forbidden]: " +
				forbidden.Cause() + "; for the fix, run kubectl top pod -n ns web0",
		},
	} {
		for i := range c.pods {
			c.pods[i].namespace = "ns"
		}
		var count Count
		for item, absence := range sourceOf(c.pods)(usage.Query{}) {
			count.AddListed(item, absence)
		}
		if got := count.PodWarning(); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestANodeCountsFromItsFirstFailureAndLastingOnesAreNamed(t *testing.T) {
	const why = reason.KubeletTimeout
	count := Of(sourceOf([]object{
		{name: "fine"}, {name: "failing", scrapeFailure: why}, {name: "gone", why: why, scrapeFailure: why},
	})(usage.Query{}))
	if r := count.Report(); r.Served != 1 || len(r.Gaps) != 1 || r.Gaps[0].Count != 2 || r.Gaps[0].Lasting != 1 ||
		!slices.Equal(r.Gaps[0].Examples, []reason.Example{{Name: "gone"}}) {
		t.Errorf("got %+v", r)
	}
}

func TestALargeClusterIsNotCountedForEachReaderOfMetrics(t *testing.T) {
	for pods, want := range map[int]int{largeCluster: 20, largeCluster + 1: 2} {
		synctest.Test(t, func(t *testing.T) {
			walks, source := 0, sourceOf(many(pods, object{namespace: "ns"}))
			census := NewCensus(sourceOf(nil), func(q usage.Query) iter.Seq2[*usage.Item, usage.Absence] {
				walks++
				return source(q)
			})
			for range 20 {
				testutil.CollectAndCount(census)
				time.Sleep(time.Second)
			}
			if walks != want {
				t.Errorf("%d pods were counted %d times in 20 s, want %d", pods, walks, want)
			}
		})
	}
}
