package scraper

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/test/harness/fill"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
)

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
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inAnotherZone)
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
		r.awaits("far", reason.None)
		if far.Requests(simkubelet.ReducedSummary) != 1 {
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
	})
}

func TestZonalPaysForTheSummaryRatherThanLoseANode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t, 1)
		web := c.addContainer("web", "app", time.Hour)
		c.answer = answersAt(atResource, answer{status: http.StatusForbidden})
		c.start(inAnotherZone)
		watch(9*time.Minute, func() {
			if why, detail := c.stored("node-0").Failure(); why != reason.None || c.value(web).Reason != reason.None {
				t.Fatalf("a scrape failed, or there is a gap: %s", detail)
			}
		})
		if c.asked()[atResource] != 1 || c.asked()[atSummary] < 36 {
			t.Errorf("the requests were %v", c.asked())
		}
	})
}

func TestLeavingTheSummaryCostsNoSample(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			c := newFakeCluster(t, seed)
			web := c.addContainer("web", "app", time.Hour)
			c.start(inAnotherZone)
			first := c.value(web)
			pass(2*housekeeping + resolution)
			if next := c.value(web); first.Reason != reason.None || next.Time.Seconds() == first.Time.Seconds() {
				t.Errorf("seed %d: got %+v, and a sample and a scrape later %+v", seed, first, next)
			}
		})
	}
}

func TestNoSummaryCrossesZonesForWhatHappensInAnyCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t, 1)
		web, db := c.addContainer("web", "app", time.Hour), c.addContainer("db", "app", time.Hour)
		job := c.addContainer("job", "app", time.Hour)
		job.load = func(t time.Time) float64 { return float64(t.Minute() % 2) }
		ended := c.run("job", "app", 72*time.Hour)
		ended.uid, ended.pause = "ended", every(time.Hour)
		c.start(inAnotherZone)
		pass(time.Minute)
		before := c.asked()[atSummary]
		for i := range 10 {
			c.change(func() {
				web = c.restart(web)
				c.setStatus(web)
				db = c.restart(db)
				db.uid = fmt.Sprint("db-", i)
				c.setStatus(db)
				c.addContainer(fmt.Sprint("new-", i), "app", 0)
			})
			pass(time.Minute)
			if c.servedPod("web").why != reason.None || c.servedPod("db").why != reason.None {
				t.Fatalf("a pod is not served after a minute")
			}
		}
		if crossed := c.asked()[atSummary] - before; crossed > 0 {
			t.Errorf("%d Summaries crossed zones", crossed)
		}
	})
}

func TestANodeWithNoPodsInAnotherZoneIsReadFromTheSummary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t, 1)
		c.start(inAnotherZone)
		pass(time.Hour)
		if c.asked()[atResource] > 12 || c.servedNode().why != reason.None {
			t.Errorf("the requests were %v, and the node is %s", c.asked(), c.servedNode().why)
		}
		c.change(func() { c.addContainer("web", "app", 0) })
		pass(maxPause + time.Minute)
		before := c.asked()[atSummary]
		pass(time.Hour)
		if c.asked()[atSummary] != before {
			t.Errorf("with a pod, %d more Summaries were read", c.asked()[atSummary]-before)
		}
	})
}

func TestTheServerFindsItsZone(t *testing.T) {
	for name, c := range map[string]struct {
		self  Self
		zones string
		// want has, for each node, the first letter of its locality; in capitals if its traffic may cross zones.
		want string
	}{
		"by a flag":               {Self{NodeName: "node-2", Namespace: "ns", Hostname: "server"}, "abc", "OOs"},
		"by its pod":              {Self{Namespace: "ns", Hostname: "server"}, "abc", "OsO"},
		"not by another's":        {Self{Namespace: "kube-system", Hostname: "server"}, "abc", "UUU"},
		"on the host's network":   {Self{Namespace: "ns", Hostname: "node-0.example.com"}, "abc", "sOO"},
		"unknown, among one zone": {Self{Hostname: "laptop"}, "aaa", "uuu"},
	} {
		s := newOffline(nil, func(config *Config) { config.Self = c.self })
		var nodes []*corev1.Node
		for i, zone := range c.zones {
			nodes = append(nodes, nodeAt(i, addressOf(i)))
			nodes[i].Labels = map[string]string{corev1.LabelTopologyZone: string(zone)}
		}
		fill.Inventory(s.config.Inventory, nodes, []*corev1.Pod{runningPod("server", "u", "node-1")})
		got := ""
		for _, node := range s.config.Inventory.Nodes() {
			where, crosses := s.zones.locate(node)
			letter := where.String()[:1]
			if crosses {
				letter = strings.ToUpper(letter)
			}
			got += letter
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestSummariesThatAFlagSendsAcrossZonesAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		auto, zonal := newFakeCluster(t, 0), newFakeCluster(t, 0)
		auto.start(inAnotherZone, func(c *Config) { c.Source = SourceAuto })
		zonal.start(inAnotherZone)
		pass(time.Minute)
		if got := auto.Status().Summaries; got == nil || got.Seconds != 60 || got.Bytes < 4*100 ||
			zonal.Status().Summaries != nil {
			t.Errorf("got %+v under auto, and %+v by default", got, zonal.Status().Summaries)
		}
	})
}
