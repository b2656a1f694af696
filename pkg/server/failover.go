package server

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"
)

const (
	// leaseRetry is how often a missing permission is tried again.
	leaseRetry = 30 * time.Second
	// leaseMemory is how long the last comparison stands while the Leases cannot be read.
	leaseMemory    = time.Minute
	releaseTimeout = 2 * time.Second
	// A replica stands in after the API has been unavailable for maxOutage, and for standInTime at once.
	maxOutage   = 30 * time.Second
	standInTime = 10 * time.Minute
)

// duty is whether a replica takes requests. "Best" is the most nodes that another live
// and ready replica covers, so the replica that covers most never withdraws.
//
//	From       When it covers                                 To
//	starting   under 3/4 of the best, once it has warmed up   withdrawn
//	starting   more, once it has warmed up                    serving
//	serving    under 3/4 of the best, for a resolution        withdrawn
//	withdrawn  9/10 of the best, for a resolution             serving
//	withdrawn  far more than the best, or there is none       serving
//
// A replica can be ready by its Lease and out of the Service, as when its node is
// NotReady. So a withdrawn one stands in, and is ready, while nobody else answers.
type duty uint8

const (
	starting duty = iota
	serving
	withdrawn
)

var errNotCompared = errors.New("the replica has not been compared with the others yet")

// failover makes a replica unready while another covers far more nodes.
// Only check is safe for concurrent use.
type failover struct {
	leases     *leases
	covered    func() int
	whoAnswers func(context.Context) answerer
	resolution time.Duration
	// verdict points to what check returns. It is nil until the first comparison.
	verdict    atomic.Pointer[error]
	standingIn atomic.Bool

	duty duty
	// leavingSince is when the condition for the next move began to hold, or zero.
	leavingSince time.Time
	// outageSince is when nobody began to answer, or zero. It stays while the replica stands in.
	outageSince time.Time
	best        int
	readAt      time.Time
	// These keep a lasting fault to one line of the log.
	saidForbidden, failing bool
}

// leaseTiming returns how often a Lease is renewed, and how long it lasts.
func leaseTiming(resolution time.Duration) (interval, duration time.Duration) {
	interval = min(max(resolution/3, time.Second/2), 5*time.Second)
	return interval, max(3*interval, 5*time.Second).Round(time.Second)
}

func (f *failover) check() error {
	if f.standingIn.Load() {
		return nil
	}
	if verdict := f.verdict.Load(); verdict != nil {
		return *verdict
	}
	return errNotCompared
}

// run compares until ctx ends, and then gives up the Lease.
func (f *failover) run(ctx context.Context, warmedUp <-chan struct{}) {
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
		defer cancel()
		f.leases.release(ctx)
	}()
	for {
		pause, _ := leaseTiming(f.resolution)
		err := f.round(ctx, warmedUp == nil)
		if ctx.Err() != nil {
			return
		}
		who := unknown
		if f.duty == withdrawn {
			who = f.whoAnswers(ctx)
		}
		f.standIn(time.Now(), who)
		if f.report(err); apierrors.IsForbidden(err) && f.duty != withdrawn {
			pause = leaseRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-warmedUp:
			warmedUp = nil
		case <-time.After(pause):
		}
	}
}

func (f *failover) round(ctx context.Context, warmedUp bool) error {
	ctx, cancel := context.WithTimeout(ctx, f.leases.duration)
	defer cancel()
	best, err := f.leases.read(ctx)
	now, covered := time.Now(), f.covered()
	switch {
	case err == nil:
		f.best, f.readAt = best, now
	case apierrors.IsForbidden(err) || now.Sub(f.readAt) > leaseMemory:
		f.best = 0
	}
	// Without news of the others, a serving replica stays so.
	if warmedUp && (err == nil || f.duty != serving) {
		f.move(now, covered)
	}
	if err != nil {
		return err
	}
	f.leases.removeStale(ctx)
	return f.leases.write(ctx, standing{covered: covered, ready: f.duty == serving})
}

func farBehind(covered, other int) bool { return 4*covered < 3*other }

// move follows the table at duty.
func (f *failover) move(now time.Time, covered int) {
	next, atOnce := serving, f.duty == starting
	switch {
	case f.duty == withdrawn && (f.best == 0 || farBehind(f.best, covered)):
		atOnce = true
	case f.duty == withdrawn && 10*covered < 9*f.best, farBehind(covered, f.best):
		next = withdrawn
	}
	if next == f.duty {
		f.leavingSince = time.Time{}
		return
	}
	if f.leavingSince.IsZero() {
		f.leavingSince = now
	}
	if !atOnce && now.Sub(f.leavingSince) < f.resolution {
		return
	}
	var verdict error
	if f.duty, f.leavingSince = next, (time.Time{}); next == withdrawn {
		verdict = fmt.Errorf("this replica covered %d nodes, and another %d", covered, f.best)
		klog.ErrorS(verdict, "Unready until it catches up")
	} else {
		klog.InfoS("Ready")
	}
	f.verdict.Store(&verdict)
}

// standIn ends now and then, since kube-apiserver may keep to this replica when another is back.
func (f *failover) standIn(now time.Time, who answerer) {
	switch {
	case f.duty != withdrawn, who == anotherReplica, who != nobody && !f.standingIn.Load():
		f.outageSince = time.Time{}
	case f.outageSince.IsZero(), now.Sub(f.outageSince) >= maxOutage+standInTime:
		f.outageSince = now
	}
	needed := !f.outageSince.IsZero() && now.Sub(f.outageSince) >= maxOutage
	if !f.standingIn.Swap(needed) && needed {
		klog.InfoS("Ready though far behind, since no other replica answers kube-apiserver")
	}
}

func (f *failover) report(err error) {
	switch {
	case apierrors.IsForbidden(err):
		if !f.saidForbidden {
			klog.InfoS("Replicas cannot compare their coverage, so this one will stay ready if it loses its kubelets; "+
				"grant list, create, update and delete on leases.coordination.k8s.io", "err", err)
		}
		f.saidForbidden = true
	case err != nil && !f.failing:
		klog.ErrorS(err, "Cannot exchange Leases with other replicas")
	}
	f.failing = err != nil
}
