package scraper

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/kubelet"
	"github.com/metricsserver/metrics-server/internal/sample"
	"github.com/metricsserver/metrics-server/pkg/storage"
)

// kubelets is all that the scraper knows of reaching a kubelet. *kubelet.Client implements it.
type kubelets interface {
	Get(ctx context.Context, request kubelet.Request, read func(io.Reader) error) (kubelet.Response, error)
	Disconnect(node string)
}

// Config holds the scraper's settings and collaborators.
type Config struct {
	Inventory  *inventory.Inventory
	Store      *storage.Store
	Client     kubelets
	Registerer prometheus.Registerer

	Resolution, Timeout time.Duration
	Source              Source
	// NodeName is the server's own node, if it has one.
	NodeName          string
	AddressTypes      []corev1.NodeAddressType
	Port              int
	UseNodeStatusPort bool
	// EphemeralStorage and CustomMetrics each need the full Summary.
	EphemeralStorage, CustomMetrics bool
	// Published is called whenever a node's stored values may have changed. It
	// must not block.
	Published func(node string)
}

// Scraper scrapes every selected node. It is safe for concurrent use.
type Scraper struct {
	config    Config
	metrics   *metrics
	responses sync.Pool
	stats     statsPermission
	// wake makes the schedule look for due nodes before its next tick.
	wake chan struct{}

	mu      sync.Mutex
	targets map[string]*target
	// waiting holds the targets that are not being scraped, and running counts the scrapes.
	waiting queue
	running int
	backlog backlog
	// lastPass is when the schedule last looked for due nodes.
	lastPass sample.Instant
}

// New returns a scraper that follows the inventory, which must not be running yet.
func New(config Config) (*Scraper, error) {
	s := &Scraper{config: config, wake: make(chan struct{}, 1), targets: map[string]*target{}, lastPass: sample.Now()}
	s.responses.New = func() any { return new(response) }
	var err error
	if s.metrics, err = newMetrics(s); err != nil {
		return nil, err
	}
	config.Inventory.OnNode(s.follow)
	return s, nil
}

// follow brings one node's target in line with the inventory.
func (s *Scraper) follow(name string) {
	node := s.config.Inventory.Node(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.targets[name]
	if node == nil || !node.Selected {
		if t != nil {
			s.drop(t)
		}
		return
	}
	if t == nil {
		t = &target{name: name, values: s.config.Store.Add(name), due: sample.Now()}
		s.targets[name] = t
		s.waiting.add(t)
	}
	addresses := s.addressesOf(node)
	if t.node != nil && (!slices.Equal(addresses, t.addresses) || node.ResourcePath != t.node.ResourcePath) {
		t.due = sample.Now()
		if s.waiting.remove(t) {
			s.waiting.add(t)
		}
	}
	t.node, t.addresses = node, addresses
	s.wakeSchedule()
}

// drop forgets a target. The caller holds the lock.
func (s *Scraper) drop(t *target) {
	delete(s.targets, t.name)
	s.waiting.remove(t)
	s.config.Store.Remove(t.name)
	s.metrics.forget(t.name)
	s.config.Published(t.name)
	if t.abort != nil {
		// The scrape in progress disconnects when it ends.
		t.abort()
	} else {
		s.config.Client.Disconnect(t.name)
	}
}

// Run scrapes until ctx ends, and returns once all connections are closed.
func (s *Scraper) Run(ctx context.Context) {
	var scrapes sync.WaitGroup
	scrapes.Go(func() { s.warnOfTraffic(ctx) })
	s.schedule(ctx, &scrapes)
	scrapes.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.targets {
		s.config.Client.Disconnect(t.name)
	}
}

// Progress says how far the first scrapes have come.
type Progress struct {
	// Unsettled counts the nodes that have neither given values nor failed.
	Unsettled int
	// Warming counts the nodes where some value still needs a second sample.
	Warming int
	// AnyValues is whether any kubelet has given a value.
	AnyValues bool
}

// Progress sums up the state of all nodes.
func (s *Scraper) Progress() Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	var progress Progress
	for _, t := range s.targets {
		last := &t.last
		// Without the Summary's rates, nearly everything needs the second sample.
		if !last.attempted || last.warming && (!last.hasValues || last.source == SourceResource && !last.savesTraffic) {
			progress.Unsettled++
		}
		if last.warming {
			progress.Warming++
		}
		progress.AnyValues = progress.AnyValues || last.hasValues
	}
	return progress
}

// Covered counts the nodes that give values, and await no second sample. One failed scrape does not count against a node.
func (s *Scraper) Covered() (nodes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.targets {
		if last := &t.last; last.hasValues && !last.wrongNode && !last.warming && !last.failedAgain {
			nodes++
		}
	}
	return nodes
}
