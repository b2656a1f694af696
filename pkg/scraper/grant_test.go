package scraper

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestAGrantReachesAllNodesSoonAndCostsFewRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const nodes = 100
		s, kubelets := startFakeNodes(t, nodes, answersAt(atSummary, answer{status: http.StatusForbidden}))
		pass(5 * time.Minute)
		if refusals := countRequests(kubelets, atSummary); refusals > nodes+int(5*time.Minute/probeInterval) {
			t.Errorf("there were %d refusals", refusals)
		}
		if expiring := s.Status().Certificates; len(expiring) != nodes {
			t.Errorf("%d certificates are near expiry", len(expiring))
		}
		for _, k := range kubelets {
			k.change(func() { k.answer = answersAlways(answer{}) })
		}
		pass(2 * resolution)
		for name := range s.targets {
			if source := s.targets[name].status.source; source != SourceSummary {
				t.Fatalf("%s is still read from %s", name, source)
			}
		}
	})
}
