package scraper

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"github.com/metricsserver/metrics-server/internal/mainpath/decode"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/kubelet"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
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
	Self                Self
	AddressTypes        []corev1.NodeAddressType
	Port                int
	UseNodeStatusPort   bool
	// HasExtras is whether anything calls GetFullSummary. It changes no scrape.
	HasExtras bool
	// Published is called whenever a node's stored values may have changed. It
	// must not block.
	Published func(node string)
}

// target is one node that is scraped.
type target struct {
	name   string
	values *storage.Node

	// These belong to the scrape in progress, of which there is at most one.
	history history
	clock   kubelet.Clock

	// These are guarded by the scraper's lock.
	node      *inventory.Node
	addresses []kubelet.Address
	reachedAt kubelet.Address
	due       sample.Instant
	// place is the index in the queue, in which it is unless a scrape is in progress.
	place int
	// abort is set while a scrape is in progress.
	abort     context.CancelFunc
	startedAt sample.Instant
	// status is written only at the end of a scrape, so that a scrape may read it.
	status status
	// round is the one in progress if the next scrape follows the last at once, and otherwise zero.
	round      round
	ownMetrics nodeMetrics
}

// Scraper scrapes every selected node. It is safe for concurrent use.
type Scraper struct {
	config  Config
	metrics *metrics
	started time.Time
	buffers decode.Pool
	stats   statsPermission
	// wake makes the schedule look for due nodes before its next tick.
	wake chan struct{}
	// runQueue counts the goroutines that wait for a core.
	runQueue func() uint64

	mu      sync.Mutex
	targets map[string]*target
	zones   zones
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
	s.started, s.zones.Self, s.runQueue = time.Now(), config.Self, runnableGoroutines
	var err error
	if s.metrics, err = newMetrics(s); err != nil {
		return nil, err
	}
	config.Inventory.OnNode(s.follow)
	config.Inventory.OnPod(s.findOwnPod)
	return s, nil
}

// follow brings one node's target in line with the inventory.
func (s *Scraper) follow(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	node := s.config.Inventory.Node(name)
	if node != nil {
		s.zones.seeNode(node)
	}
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
	s.schedule(ctx, &scrapes)
	scrapes.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.targets {
		s.config.Client.Disconnect(t.name)
	}
}

// finish hands a target back to the schedule.
func (s *scrape) finish(next status, then followUp) {
	defer s.abort()
	t := s.target
	s.mu.Lock()
	t.abort, t.status, t.reachedAt = nil, next, t.history.address
	if s.ctx.Err() != nil {
		s.config.Client.Disconnect(t.name)
		s.mu.Unlock()
		return
	}
	if then == endRound {
		t.round = round{}
		t.due = s.dueAfterRound()
		// Under the lock, so that a dropped node's series cannot come back.
		s.metrics.observe(s, next.failure)
	} else {
		t.round = s.round
		t.due = s.round.due
		s.wakeSchedule()
	}
	s.waiting.add(t)
	s.mu.Unlock()
	s.config.Published(t.name)
}

// dueAfterRound returns when the node's next round is due. The caller holds the lock.
func (s *scrape) dueAfterRound() sample.Instant {
	t, due := s.target, s.target.due
	if t.status.leavesSummary {
		// The kubelet still has the same samples, so the new windows can start at those. No sample is lost.
		return sample.Now()
	}
	if time.Since(s.round.start) > s.config.Resolution {
		// A kubelet that is slower than the resolution must not be asked without a pause.
		due = s.nextPhase(t, tick/2)
	}
	if t.status.awaitsFirstValues(time.Now()) {
		due = min(due, t.startedAt.Add(secondSampleDelay))
	}
	return due
}
