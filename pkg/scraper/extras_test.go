package scraper

import (
	"net/http"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/extras/fullsummary"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
)

func withExtras(c *Config) { c.HasExtras = true }

// startExtras runs the loop that reads the full Summary, as the server does.
func (s *Scraper) startExtras(t *testing.T) {
	reader := fullsummary.New(fullsummary.Config{
		Inventory: s.config.Inventory, Store: s.config.Store, Get: s.GetFullSummary, Published: func(string) {},
		Resolution: s.config.Resolution, Storage: true, Custom: true,
	})
	done := make(chan struct{})
	go func() {
		defer close(done)
		reader.Run(t.Context())
	}()
	t.Cleanup(func() { <-done })
}

func TestTheExtrasChangeNothingForCPUAndMemory(t *testing.T) {
	type observed struct {
		values               []sample.Value
		summaries, resources int
	}
	observe := func(where func(*Config), extras bool, full answer) (got observed) {
		synctest.Test(t, func(t *testing.T) {
			c := newFakeCluster(t, 1)
			web := c.addContainer("web", "app", time.Hour)
			web.load = stepAt(time.Now().Add(time.Minute), 0.1, 0.9)
			c.answer = answersAt(atFullSummary, full)
			c.start(where, func(config *Config) { config.HasExtras = extras })
			if extras {
				c.startExtras(t)
			}
			watch(5*time.Minute, func() { got.values = append(got.values, c.value(web)) })
			got.summaries, got.resources = c.asked()[atSummary], c.asked()[atResource]
			if full := c.asked()[atFullSummary]; extras && (full < 10 || full > 11) {
				t.Errorf("the full Summary was read %d times in 20 resolutions", full)
			}
		})
		return got
	}
	for _, where := range []func(*Config){inSameZone, inAnotherZone} {
		without := observe(where, false, answer{})
		for _, full := range []answer{{}, {takes: time.Minute}, {status: http.StatusInternalServerError}} {
			if with := observe(where, true, full); !reflect.DeepEqual(with, without) {
				t.Errorf("a full Summary that answers %+v changes the values or the requests", full)
			}
		}
	}
}

func TestAFailingFullSummaryCostsOnlyTheExtras(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, withExtras)
		r.startExtras(t)
		for fault, want := range map[simkubelet.Fault]reason.Reason{
			simkubelet.Healthy: reason.None, simkubelet.FullSummaryFails: reason.NoFullSummary,
		} {
			name := "n" + string(fault)
			r.addNode(name, fault)
			r.awaits(name, reason.None)
			storage := sample.StatKey{Of: keyOn(name), Stat: sample.EphemeralStorage}
			r.until("storage was "+want.String(), func() bool {
				_, why := r.stored(name).Gauge(storage, sample.Now())
				return why == want
			})
		}
	})
}

func TestForbiddenExtrasCostFewRefusalsAndReturnSoonAfterAGrant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const nodes = 200
		s, kubelets := startFakeNodes(t, nodes, answersAt(atFullSummary, answer{status: http.StatusForbidden}))
		s.startExtras(t)
		pass(5 * time.Minute)
		if refusals := countRequests(kubelets, atFullSummary); refusals < nodes || refusals > nodes+300 {
			t.Errorf("there were %d refusals, want one for each node and then one a second", refusals)
		}
		for _, k := range kubelets {
			k.change(func() { k.answer = answersAlways(answer{}) })
		}
		pass(3 * resolution)
		for _, k := range kubelets {
			if _, why := s.stored(k.name).Gauge(sample.StatKey{}, sample.Now()); why != reason.NotReported {
				t.Fatalf("a gauge that the full Summary of %s lacks is %s", k.name, why)
			}
		}
	})
}
