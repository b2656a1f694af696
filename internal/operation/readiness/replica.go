package readiness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/metricsserver/metrics-server/internal/operation/self"
)

const (
	progressCheck, peerCheck = 50 * time.Millisecond, time.Second
	// leaseRetry is the pause after kube-apiserver has forbidden a request for Leases.
	leaseRetry = 30 * time.Second
	// leaseMemory is how long the last comparison is used while the Leases cannot be read.
	leaseMemory    = time.Minute
	releaseTimeout = 2 * time.Second
)

var errStarting = errors.New("the replica is starting")

// Config connects a replica to the rest of the server.
type Config struct {
	Client kubernetes.Interface
	// GracePeriod is how long a change in coverage must last. It also sets the Lease's timing.
	GracePeriod time.Duration
	// Two replicas are compared only if these four fields are equal, and they have the same Deployment or none.
	LeaseNamespace, LeaseName, Service, NodeSelector string

	// Prerequisites returns an error while the server lacks something that it needs, such as the list of nodes.
	Prerequisites func() error
	// Nodes counts the nodes that are to be scraped.
	Nodes    func() int
	Progress func() Progress
	// Covered counts the nodes that give current values.
	Covered func() int
	// Withdrew is called each time that the replica withdraws.
	Withdrew func()
}

// status is what other goroutines see of the state.
type status struct {
	phase   phase
	unready error
}

// Replica decides whether this pod is ready, compared with the other replicas. Its methods are safe for concurrent
// use, and Run may be called once.
type Replica struct {
	config     Config
	leases     *leases
	probe      *peerProbe
	whoAnswers func(context.Context) answerer
	status     atomic.Pointer[status]

	state  state
	best   int
	readAt time.Time
	// podKnown is whether kube-apiserver has said which pod this is, if any.
	podKnown bool
	// These make sure that a lasting problem is logged only once.
	loggedForbidden, failing bool
}

// New returns a replica that is warming up.
func New(c Config) *Replica {
	r := &Replica{config: c, leases: newLeases(c), probe: newPeerProbe(c.Client.Discovery().RESTClient())}
	r.whoAnswers = r.probe.ask
	r.status.Store(&status{warmingUp, errStarting})
	return r
}

// Check returns why the replica is not ready, or nil. k8s.io/apiserver has its own check for the shutdown.
func (r *Replica) Check() error { return r.status.Load().unready }

// Wrap returns a handler that every request must pass through. While the replica is withdrawn or stopping, it closes
// each connection after its next response. Without --enable-aggregator-routing, kube-apiserver connects to the
// Service's address, and would keep using that connection after this pod has left the endpoints.
func (r *Replica) Wrap(next http.Handler) http.Handler {
	return r.probe.recognize(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if phase := r.status.Load().phase; phase == withdrawn || phase == stopping {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, request)
	}))
}

// Run updates the readiness until ctx ends. Then it deletes the Lease, so that a withdrawn replica can take over.
func (r *Replica) Run(ctx context.Context) {
	r.warmUp(ctx)
	for ctx.Err() == nil {
		pause := r.round(ctx)
		sleep(ctx, pause)
	}
	r.status.Store(&status{stopping, r.Check()})
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	r.leases.release(ctx)
}

func sleep(ctx context.Context, pause time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
}

// warmUp returns once the replica could take requests, or ctx ends.
func (r *Replica) warmUp(ctx context.Context) {
	began := time.Now()
	announced := false
	for ctx.Err() == nil {
		pause := progressCheck
		waiting := r.config.Prerequisites()
		if waiting != nil {
			// The time limit of the warm-up starts only when the prerequisites are met.
			began = time.Now().Add(pause)
		} else {
			always, whileAnotherServes := awaited(r.config.Progress(), r.config.Nodes() > 0, time.Since(began))
			waiting = always
			if whileAnotherServes != nil && r.whoAnswers(ctx).mayBeAnother() {
				waiting, pause = whileAnotherServes, peerCheck
			}
		}
		if waiting == nil {
			return
		}
		if errors.Is(waiting, errNoValues) && !announced {
			announced = true
			klog.ErrorS(waiting, "Staying unready")
		}
		r.status.Store(&status{warmingUp, waiting})
		sleep(ctx, pause)
	}
}

// round compares the replica with the others, and returns the pause until the next.
func (r *Replica) round(ctx context.Context) time.Duration {
	var o observation
	if r.state.phase.isBehind() {
		o.answerer = r.whoAnswers(ctx)
	}
	limited, cancel := context.WithTimeout(ctx, r.leases.duration)
	defer cancel()
	o.covered = r.config.Covered()
	err := r.readOthers(limited, o.covered)
	o.now, o.best = time.Now(), r.best
	// A serving replica does not withdraw while it cannot read the other Leases.
	if ctx.Err() == nil && (err == nil || r.state.phase != serving) {
		r.enter(r.state.next(o, r.config.GracePeriod), o)
	}
	if err == nil {
		r.leases.removeStale(limited)
		err = r.leases.write(limited, report{covered: o.covered, ready: r.state.phase == serving})
	}
	if ctx.Err() == nil {
		r.logLeaseFailure(err)
	}
	if apierrors.IsForbidden(err) && !r.state.phase.isBehind() {
		return leaseRetry
	}
	if err != nil {
		return r.leases.interval
	}
	pause, _ := r.leases.timing()
	return pause
}

// findOwnPod asks kube-apiserver which pod this is, if any. After one clear answer, it does not ask again.
func (r *Replica) findOwnPod(ctx context.Context) error {
	if r.podKnown {
		return nil
	}
	pod, err := self.Pod(ctx, r.config.Client)
	// A refusal would only be repeated.
	if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
		return fmt.Errorf("finding this replica's pod: %w", err)
	}
	if err == nil && pod != nil {
		r.leases.setPod(pod, r.config.LeaseNamespace)
	}
	r.podKnown = true
	return nil
}

// readOthers updates r.best from the other replicas' Leases.
func (r *Replica) readOthers(ctx context.Context, covered int) error {
	podErr := r.findOwnPod(ctx)
	err := cmp.Or(r.leases.read(ctx), podErr)
	var best int
	if err == nil {
		best, err = r.leases.bestPeer(ctx, covered, r.config.Nodes())
	}
	switch {
	case err == nil:
		r.best, r.readAt = best, time.Now()
	case apierrors.IsForbidden(err) || time.Since(r.readAt) > leaseMemory:
		r.best = 0
	}
	return err
}

// enter stores the next state. If the phase changes, it updates the readiness and logs that.
func (r *Replica) enter(next state, o observation) {
	before := r.state.phase
	r.state = next
	if next.phase == before {
		return
	}
	if next.phase == withdrawn {
		why := fmt.Errorf("this replica covered %d nodes, and another %d", o.covered, o.best)
		r.status.Store(&status{withdrawn, why})
		klog.ErrorS(why, "Unready until it catches up")
		r.config.Withdrew()
		return
	}
	r.status.Store(&status{next.phase, nil})
	if next.phase == standingIn {
		klog.InfoS("Ready though far behind, since no other replica answers kube-apiserver")
	} else {
		klog.InfoS("Ready")
	}
}

func (r *Replica) logLeaseFailure(err error) {
	switch {
	case apierrors.IsForbidden(err):
		if !r.loggedForbidden {
			klog.InfoS("Replicas cannot compare their coverage, so this one will stay ready if it loses its kubelets; "+
				"grant list, create, update and delete on leases.coordination.k8s.io", "err", err)
		}
		r.loggedForbidden = true
	case err != nil && !r.failing:
		klog.ErrorS(err, "Cannot exchange Leases with other replicas")
	}
	r.failing = err != nil
}
