// Package fullsummary reads each node's full Summary, for ephemeral storage, volumes, and custom and external metrics.
//
// The full Summary has network, filesystem and pressure stats beside CPU and memory. It is large, and waits for
// filesystems. So it has a loop and connections of its own: whatever happens to it, CPU and memory are not affected.
package fullsummary

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"
	"unique"

	"k8s.io/klog/v2"

	"github.com/metricsserver/metrics-server/internal/common/panics"
	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/decode"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/kubelet"
	"github.com/metricsserver/metrics-server/internal/mainpath/match"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/pkg/storage"
)

const (
	// minStartsPerTick lets a small cluster have its first values at once.
	minStartsPerTick = 50
	maxDetail        = 400
)

// Config holds the loop's settings and collaborators.
type Config struct {
	Inventory *inventory.Inventory
	Store     *storage.Store
	// Get requests a node's full Summary, and passes the body to read.
	Get func(ctx context.Context, node string, read func(io.Reader) error) (kubelet.Response, error)
	// Published is called when a node's extras have changed. It must not block.
	Published  func(node string)
	Resolution time.Duration
	// Storage asks for ephemeral storage, and Custom for all other stats.
	Storage, Custom bool
}

// Reader is the loop.
type Reader struct {
	config  Config
	buffers decode.Pool

	mu sync.Mutex
	// nodes is keyed by each node's storage, which is new if a node is deleted and created again.
	nodes map[*storage.Node]*nodeState
}

type nodeState struct {
	due     time.Time
	reading bool
	// failure is why the last request failed.
	failure reason.Reason
	// clock belongs to the request in progress.
	clock kubelet.Clock
}

// New returns a reader that is ready to run.
func New(config Config) *Reader {
	return &Reader{config: config}
}

// Run reads until ctx ends.
func (r *Reader) Run(ctx context.Context) {
	var requests sync.WaitGroup
	defer requests.Wait()
	ticker := time.NewTicker(r.tick())
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			if r.config.Inventory.Synced() {
				r.startDue(ctx, now, &requests)
			}
		}
	}
}

func (r *Reader) tick() time.Duration { return min(time.Second, r.config.Resolution/4) }

func (r *Reader) startDue(ctx context.Context, now time.Time, requests *sync.WaitGroup) {
	nodes := r.config.Inventory.Nodes()
	// This spreads the requests over one resolution.
	startsLeft := minStartsPerTick + len(nodes)/int(r.config.Resolution/r.tick())
	// Each refusal costs kube-apiserver a review. So one node at a time finds out whether the permission is there.
	forbiddenStartsLeft := 1

	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.nodes
	r.nodes = make(map[*storage.Node]*nodeState, len(known))
	for _, node := range nodes {
		values := r.config.Store.NodeByHandle(unique.Make(node.Name))
		state := known[values]
		if state == nil {
			// The first scrape comes first. It also finds the address at which the kubelet answers.
			if values.Value(sample.Key{}, sample.Now()).Reason == reason.WaitingForScrape {
				continue
			}
			state = &nodeState{}
		}
		r.nodes[values] = state

		isForbidden := state.failure == reason.Forbidden
		if state.reading || now.Before(state.due) || startsLeft == 0 || isForbidden && forbiddenStartsLeft == 0 {
			continue
		}
		startsLeft--
		if isForbidden {
			forbiddenStartsLeft--
		}
		state.reading = true
		state.due = r.nextDue(state, now)
		requests.Go(func() { r.read(ctx, node, values, state) })
	}
}

func (r *Reader) nextDue(state *nodeState, now time.Time) time.Time {
	interval := storage.ExtrasInterval * r.config.Resolution
	if state.due.IsZero() {
		// Network rates need a second sample.
		interval = r.config.Resolution
	}
	// Ticks are not exact.
	return now.Add(interval - r.tick()/2)
}

func (r *Reader) read(ctx context.Context, node *inventory.Node, values *storage.Node, state *nodeState) {
	var err error
	panicked := panics.Contain("reading the full Summary", func() { err = r.record(ctx, node, values, &state.clock) })
	err = errors.Join(err, panicked)
	if err != nil {
		values.FailExtras(sample.Now())
	}
	r.config.Published(node.Name)

	failure := kubelet.ReasonOf(err)
	r.mu.Lock()
	defer r.mu.Unlock()
	if failure == reason.None && state.failure == reason.Forbidden {
		r.retryForbidden()
	}
	// If the scrape fails too, its own message says so.
	scrapeFailure, _ := values.Failure()
	if err != nil && failure != state.failure && scrapeFailure == reason.None && ctx.Err() == nil {
		klog.ErrorS(errors.New(reason.Printable(err.Error(), maxDetail)),
			"Cannot read the full Summary, so the node has only CPU and memory", "node", node.Name)
	}
	state.reading, state.failure = false, failure
}

// retryForbidden lets all nodes be asked again, since the permission has been granted. The caller holds the lock.
func (r *Reader) retryForbidden() {
	for _, state := range r.nodes {
		if state.failure == reason.Forbidden {
			state.failure = reason.None
		}
	}
}

func (r *Reader) record(ctx context.Context, node *inventory.Node, values *storage.Node, clock *kubelet.Clock) error {
	options := decode.Options{
		NodeName: node.Name, HasSwap: node.Machine.HasSwap, Bound: r.config.Inventory.BoundTo(node.Name),
		Full: true, Storage: r.config.Storage, Custom: r.config.Custom,
	}
	var buffer *decode.Buffer
	response, err := r.config.Get(ctx, node.Name, func(body io.Reader) error {
		buffer = r.buffers.Get()
		return buffer.Decoder.Summary(body, options, &buffer.Report)
	})
	defer r.buffers.Put(buffer)
	if err != nil {
		return err
	}
	report := &buffer.Report
	if match.Report(r.config.Inventory, node, report, sample.Now()).IsFromOtherNode {
		return &kubelet.Error{Reason: reason.WrongNode, Err: errors.New(reason.WrongNode.Cause())}
	}
	report.Sent, report.Received, report.ClockMoved = clock.Observe(response)
	values.RecordExtras(report, node.Machine, sample.Now())
	return nil
}
