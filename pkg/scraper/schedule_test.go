package scraper

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unique"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/kubelet"
	"github.com/metricsserver/metrics-server/pkg/storage"
	"github.com/metricsserver/metrics-server/test/harness/fill"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

// These tests run on synctest's clock, with a dialer that reaches no network.

const resolution = 15 * time.Second

func addressOf(node int) string { return fmt.Sprintf("127.0.%d.%d", node/250, 1+node%250) }

func nodeAt(node int, address string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", node)},
		Status:     corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}}},
	}
}

func startOffline(t *testing.T, nodes int, dial func(address string)) *Scraper {
	t.Helper()
	return startWith(t, nodes,
		must.Get(kubelet.NewClient(
			kubelet.Config{REST: &rest.Config{Dial: func(_ context.Context, _, address string) (net.Conn, error) {
				dial(address)
				return nil, errors.New("offline")
			}}})))
}

func newOffline(client kubelets, configure ...func(*Config)) *Scraper {
	config := Config{
		Inventory: inventory.New(inventory.Options{}), Registerer: prometheus.NewRegistry(), Client: client,
		Resolution: resolution, Timeout: 10 * time.Second, Published: func(string) {},
		AddressTypes: []corev1.NodeAddressType{corev1.NodeInternalIP},
	}
	for _, change := range configure {
		change(&config)
	}
	config.Store = storage.New(GracePeriod(config.Resolution))
	return withSpareCPU(config)
}

// withSpareCPU ignores the real run queue, which has nothing to do with the simulated clock.
func withSpareCPU(config Config) *Scraper {
	s := must.Get(New(config))
	s.runQueue = func() uint64 { return 0 }
	return s
}

func (s *Scraper) stored(node string) *storage.Node {
	return s.config.Store.NodeByHandle(unique.Make(node))
}

func startWith(t *testing.T, nodes int, client kubelets) *Scraper {
	t.Helper()
	s := newOffline(client)
	for i := range nodes {
		s.config.Inventory.SetNode(nodeAt(i, addressOf(i)))
	}
	go s.Run(t.Context())
	return s
}

// dials notes when each address was dialed, and how many dials overlapped.
type dials struct {
	mu            sync.Mutex
	at            map[string][]time.Time
	open, maxOpen int
}

func (d *dials) take(ctx context.Context, address string, length time.Duration) {
	d.mu.Lock()
	d.at[address], d.open = append(d.at[address], time.Now()), d.open+1
	d.maxOpen = max(d.maxOpen, d.open)
	d.mu.Unlock()
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open--
}

func isRegular(times []time.Time) bool {
	for i := 1; i < len(times); i++ {
		if (times[i].Sub(times[i-1]) - resolution).Abs() > tick {
			return false
		}
	}
	return true
}

func TestSlowKubeletsDelayNoOtherNode(t *testing.T) {
	const nodes, cycles = 600, 4
	for name, c := range map[string]struct {
		slowEvery, maxOpen int
	}{"none": {0, minWorkers}, "a few": {50, nodes}, "half": {2, nodes}, "all": {1, nodes}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d, slow, start := &dials{at: map[string][]time.Time{}}, map[string]bool{}, time.Now()
				for i := 0; c.slowEvery > 0 && i < nodes; i += c.slowEvery {
					slow[addressOf(i)] = true
				}
				startOffline(t, nodes, func(address string) {
					length := time.Millisecond
					if host, _, _ := net.SplitHostPort(address); slow[host] {
						length = 9 * time.Second
					}
					d.take(t.Context(), address, length)
				})
				time.Sleep((cycles + 2) * resolution)
				synctest.Wait()

				d.mu.Lock()
				defer d.mu.Unlock()
				if len(d.at) != nodes || d.maxOpen > c.maxOpen {
					t.Errorf("%d nodes were asked, up to %d at once", len(d.at), d.maxOpen)
				}
				for address, times := range d.at {
					if len(times) <= cycles || times[0].Sub(start) > nodes*time.Second/minStartsPerSecond+tick ||
						!isRegular(times[len(times)-cycles:]) {
						t.Fatalf("%s was asked at %v", address, times)
					}
				}
			})
		})
	}
}

func TestAWaitingNodeCanMoveOrGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &dials{at: map[string][]time.Time{}}
		s := startOffline(t, 20, func(address string) {
			host, _, _ := net.SplitHostPort(address)
			d.take(t.Context(), host, 0)
		})
		time.Sleep(resolution + tick/3)
		changed := time.Now()
		s.config.Inventory.DeleteNode("node-3")
		s.config.Inventory.SetNode(nodeAt(7, addressOf(99)))
		time.Sleep(2 * resolution)
		synctest.Wait()

		d.mu.Lock()
		defer d.mu.Unlock()
		if moved := d.at[addressOf(99)]; len(moved) == 0 || !moved[0].Equal(changed) {
			t.Errorf("the new address was asked at %v", moved)
		}
		for i := range 20 {
			if times := d.at[addressOf(i)]; times[len(times)-1].After(changed) == (i == 3 || i == 7) {
				t.Errorf("node %d was asked at %v", i, times)
			}
		}
	})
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
				scrapes++
				if time.Now().Equal(started) {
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

func TestSecondScrapesWaitOnlyWhilePodsAreBeingListed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const nodes = 20
		var scrapes atomic.Int32
		s := startOffline(t, nodes, func(string) { scrapes.Add(1) })
		inHalfACycle := func() int32 {
			time.Sleep(resolution/2 - tick)
			synctest.Wait()
			return scrapes.Swap(0)
		}
		if got := inHalfACycle(); got != nodes {
			t.Errorf("while listing, got %d scrapes", got)
		}
		fill.Inventory(s.config.Inventory, nil, nil)
		for i := range nodes {
			s.config.Inventory.SetNode(nodeAt(nodes+i, addressOf(i)))
		}
		if got := inHalfACycle(); got <= nodes {
			t.Errorf("after that, got %d scrapes", got)
		}
	})
}
