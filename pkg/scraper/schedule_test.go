package scraper

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/kubelet"
	"github.com/metricsserver/metrics-server/pkg/storage"
)

// These tests run on synctest's clock, with a dialer that reaches no network.

const resolution = 15 * time.Second

func startOffline(t *testing.T, nodes int, dial func(address string)) *Scraper {
	t.Helper()
	s := must(New(Config{
		Inventory: inventory.New(inventory.Options{}), Store: storage.New(resolution), Registerer: prometheus.NewRegistry(),
		Client: must(kubelet.NewClient(kubelet.Config{REST: &rest.Config{Dial: func(_ context.Context, _, address string) (net.Conn, error) {
			dial(address)
			return nil, errors.New("offline")
		}}})),
		Resolution: resolution, Timeout: 10 * time.Second, Published: func(string) {},
		AddressTypes: []corev1.NodeAddressType{corev1.NodeInternalIP},
	}))
	for i := range nodes {
		s.config.Inventory.SetNode(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i)},
			Status:     corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: fmt.Sprint("127.0.0.", i+1)}}},
		})
	}
	go s.Run(t.Context())
	return s
}

func TestReplicasAgreeOnEachNodesPhase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const nodes = 40
		var mu sync.Mutex
		phases, scrapes := map[string]time.Duration{}, 0
		startReplica := func() *Scraper {
			started := time.Now()
			return startOffline(t, nodes, func(address string) {
				mu.Lock()
				defer mu.Unlock()
				if scrapes++; time.Now().Equal(started) {
					return
				}
				phase := time.Duration(time.Now().UnixNano()) % resolution
				if known, seen := phases[address]; seen && known != phase {
					t.Errorf("%s was scraped at phases %s and %s", address, known, phase)
				}
				phases[address] = phase
			})
		}
		first := startReplica()
		time.Sleep(resolution + 4321*time.Millisecond)
		startReplica()
		time.Sleep(resolution)
		synctest.Wait()
		mu.Lock()
		scrapes = 0
		mu.Unlock()
		time.Sleep(4 * resolution)
		synctest.Wait()

		mu.Lock()
		defer mu.Unlock()
		distinct := map[time.Duration]bool{}
		for _, phase := range phases {
			distinct[phase] = true
		}
		if scrapes != 2*4*nodes || len(distinct) < 10 {
			t.Errorf("got %d scrapes at %d phases", scrapes, len(distinct))
		}
		if err := first.CheckTimely(); err != nil {
			t.Errorf("failing scrapes failed liveness: %v", err)
		}
	})
}

func TestAStuckScrapeFailsLiveness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startOffline(t, 1, func(string) { <-t.Context().Done() })
		time.Sleep(time.Minute)
		if s.CheckTimely() == nil {
			t.Error("liveness still passes")
		}
	})
}
