package scraper

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/test/simkubelet"
)

func zonal(c *Config) { c.Source, c.NodeName = SourceZonal, "own" }

func (r *rig) addNodeIn(zone, name string, change func(*corev1.Node)) *simkubelet.Node {
	node, object := r.addKubelet(name, simkubelet.Healthy)
	object.Labels = map[string]string{corev1.LabelTopologyZone: zone}
	if change != nil {
		change(object)
	}
	r.config.Inventory.SetNode(object)
	return node
}

func TestZonalReadsOneSummaryFromAnotherZoneWithNoGap(t *testing.T) {
	r := newRig(t, zonal)
	summaryOnly := []*simkubelet.Node{
		r.addNodeIn("a", "own", nil), r.addNodeIn("a", "near", nil), r.addNodeIn("", "nowhere", nil),
		r.addNodeIn("b", "windows", func(n *corev1.Node) { n.Status.NodeInfo.OperatingSystem = "windows" }),
	}
	far := r.addNodeIn("b", "far", nil)
	r.awaits("far", reason.None)
	first := r.web("far").Time
	r.until("/metrics/resource gave a value of its own", func() bool {
		v := r.web("far")
		if v.Reason != reason.None {
			t.Fatalf("there is a gap: %s", v.Reason)
		}
		return far.Requests(simkubelet.Resource) >= 5 && v.Time > first
	})
	if r.awaits("far", reason.None); far.Requests(simkubelet.ReducedSummary) != 1 {
		t.Errorf("%d Summaries crossed zones", far.Requests(simkubelet.ReducedSummary))
	}
	for _, node := range summaryOnly {
		if node.Requests(simkubelet.Resource) > 0 || node.Requests(simkubelet.ReducedSummary) < 3 {
			t.Errorf("%s did not keep the Summary", node.Name())
		}
	}
	for where := range localities {
		if testutil.ToFloat64(r.metrics.zoneBytes[where]) == 0 {
			t.Errorf("no bytes were counted for the zone %q", where)
		}
	}
}

func TestZonalKeepsTheSummaryForTheExtras(t *testing.T) {
	r := newRig(t, func(c *Config) { zonal(c); c.EphemeralStorage = true })
	r.addNodeIn("a", "own", nil)
	far := r.addNodeIn("b", "far", nil)
	if r.until("three Summaries were read", func() bool { return far.Requests(simkubelet.FullSummary) >= 3 }); far.Requests(simkubelet.Resource) > 0 {
		t.Error("/metrics/resource was read")
	}
}

func TestZonalPaysForTheSummaryRatherThanLoseANode(t *testing.T) {
	r := newRig(t, zonal)
	r.statsOnly.Store(true)
	r.addNodeIn("a", "own", nil)
	far := r.addNodeIn("b", "far", nil)
	r.awaits("far", reason.None)
	r.until("five Summaries were read", func() bool {
		if why, detail := r.config.Store.Node("far").Failure(); why != reason.None {
			t.Fatalf("a scrape failed: %s", detail)
		}
		return far.Requests(simkubelet.ReducedSummary) >= 5
	})
	if asked := far.Requests(simkubelet.Resource); asked != 1 {
		t.Errorf("/metrics/resource was asked for %d times", asked)
	}
}

func TestTheWarningOfTrafficBetweenZones(t *testing.T) {
	// At 15 s, a megabyte a scrape is 173 GB a month.
	for name, c := range map[string]struct {
		config Config
		bytes  int64
		source Source
		want   string
	}{
		"much traffic":     {Config{NodeName: "a"}, 1e6, SourceSummary, "About 346 GB a month will cross zones"},
		"the flag":         {Config{NodeName: "a"}, 1e6, SourceSummary, "--kubelet-source=zonal saves"},
		"little traffic":   {Config{NodeName: "a"}, 280e3, SourceSummary, ""},
		"nothing to save":  {Config{NodeName: "a", Source: SourceZonal}, 1e6, SourceResource, ""},
		"the extras":       {Config{NodeName: "a", CustomMetrics: true}, 1e6, SourceSummary, "external metrics are off"},
		"an unknown zone":  {Config{}, 1e6, SourceSummary, "About 346 GB"},
		"its missing flag": {Config{NodeName: "gone"}, 1e6, SourceSummary, "--node-name"},
	} {
		c.config.Inventory, c.config.Resolution = inventory.New(inventory.Options{}), 15*time.Second
		s := &Scraper{config: c.config, targets: map[string]*target{}}
		for _, zone := range []string{"a", "b", "c"} {
			s.config.Inventory.SetNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: zone, Labels: map[string]string{corev1.LabelTopologyZone: zone}}})
			s.targets[zone] = &target{node: s.config.Inventory.Node(zone), last: outcome{bytes: c.bytes, source: c.source}}
		}
		if got := s.trafficWarning(); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
