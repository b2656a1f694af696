package usage

import (
	"slices"
	"testing"
	"unique"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/test/harness/fill"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

func TestANodeIsServedOrHasAReason(t *testing.T) {
	succeed := func(s *scene) {
		node := s.sampleOf("", 500)
		node.Kind, node.Key = sample.Node, sample.Key{}
		s.scrape(node)
	}
	fail := func(s *scene) {
		s.store.NodeByHandle(unique.Make("a")).Fail(reason.KubeletTimeout, "took too long", sample.Now())
	}
	for _, c := range []struct {
		name        string
		scrapes     []func(*scene)
		wantAbsence Absence
		wantFailure reason.Reason
	}{
		{name: "it has not been scraped", wantAbsence: Absence{Reason: reason.WaitingForScrape}},
		{name: "its scrape succeeded", scrapes: []func(*scene){succeed}},
		{
			name:        "its only scrape failed",
			scrapes:     []func(*scene){fail},
			wantAbsence: Absence{Reason: reason.KubeletTimeout, Detail: "took too long"},
			wantFailure: reason.KubeletTimeout,
		},
		{
			name:        "its last scrape failed, and the previous value is still served",
			scrapes:     []func(*scene){succeed, fail},
			wantFailure: reason.KubeletTimeout,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene()
			for _, scrape := range c.scrapes {
				scrape(s)
			}
			item, absence := only(t, s.Nodes)
			if absence != c.wantAbsence || item.ScrapeFailure != c.wantFailure {
				t.Fatalf("got the absence %+v and the failure %s", absence, item.ScrapeFailure)
			}
			if absence.Reason == reason.None && item.Usages[0].NanoCores != 500e6 {
				t.Errorf("got %+v", item.Usages)
			}
		})
	}
}

func TestAQuerySelectsPods(t *testing.T) {
	s := newScene()
	s.pod.Labels = map[string]string{"app": "web"}
	s.updatePod()
	s.pod.Name, s.pod.Labels, s.pod.Spec.NodeName = "db", nil, "b"
	s.updatePod()
	s.pod.Namespace, s.pod.Name, s.pod.Status.Phase = "other", "job", corev1.PodPending
	s.updatePod()

	for _, c := range []struct {
		name                        string
		namespace, byLabel, byField string
		withoutPending              bool
		want                        []string
	}{
		{name: "all, by namespace and then by name", want: []string{"db", "web", "job"}},
		{name: "one namespace", namespace: "other", want: []string{"job"}},
		{name: "a label", byLabel: "app=web", want: []string{"web"}},
		{name: "one node", byField: "spec.nodeName=b", want: []string{"db", "job"}},
		{name: "all but one name", byField: "metadata.name!=db", want: []string{"web", "job"}},
		{name: "a field cannot select another namespace", namespace: "ns", byField: "metadata.namespace=other"},
		{name: "without Pending pods", withoutPending: true, want: []string{"db", "web"}},
	} {
		query := must.Get(NewQuery(t.Context(), c.namespace,
			must.Get(labels.Parse(c.byLabel)), must.Get(fields.ParseSelector(c.byField))))
		query.WithoutPending = c.withoutPending
		var got []string
		for item := range s.Pods(query) {
			got = append(got, item.Name)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}

func TestTheJoinIsUnavailableUntilTheFirstLists(t *testing.T) {
	join := &Join{Inventory: inventory.New(inventory.Options{})}
	if err := join.Synced(); !apierrors.IsServiceUnavailable(err) {
		t.Errorf("before the lists, got %v", err)
	}
	fill.Inventory(join.Inventory, nil, nil)
	must.Succeed(t, join.Synced())
}
