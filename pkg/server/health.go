package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/klog/v2"

	"github.com/metricsserver/metrics-server/pkg/scraper"
)

const (
	// warmUp covers a kubelet's longest time between two samples.
	warmUp        = 35 * time.Second
	progressCheck = 50 * time.Millisecond
	peerCheck     = time.Second

	authenticationPatience = 15 * time.Second
)

var errNotSynced = errors.New("nodes and pods are still being listed")

func (s *Server) addHealthChecks(config *genericapiserver.Config) {
	check := func(name string, run func() error) healthz.HealthChecker {
		return healthz.NamedCheck(name, func(*http.Request) error { return run() })
	}
	synced := func() error {
		if !s.inventory.Synced() {
			return errNotSynced
		}
		return nil
	}
	timely := check("metric-collection-timely", s.scraper.CheckTimely)
	ready := []healthz.HealthChecker{
		check("metric-storage-ready", func() error { return cmp.Or(s.readiness.check(), s.failover.check()) }),
		check("metric-informer-sync", synced), check("metadata-informer-sync", synced),
		check("authentication-sync", authenticationLoaded(config)),
	}
	if s.tls != nil {
		ready = append(ready, check("tls-secret", s.tls.check))
	}
	config.ReadyzChecks = append(config.ReadyzChecks, ready...)
	config.HealthzChecks = append(append(config.HealthzChecks, ready...), timely)
	// Probes may name this check on /livez too. It passes there, because a restart
	// would only begin a slow first list again.
	config.LivezChecks = append(config.LivezChecks, timely, check("metadata-informer-sync", func() error { return nil }))
}

// authenticationLoaded fails while the front proxy's settings are being read from
// the cluster: until then the aggregator's requests count as anonymous. It gives up
// after a while, since a cluster need not have a front proxy.
func authenticationLoaded(config *genericapiserver.Config) func() error {
	giveUp := time.Now().Add(authenticationPatience)
	return func() error {
		proxy := config.Authentication.RequestHeaderConfig
		if proxy == nil || time.Now().After(giveUp) {
			return nil
		}
		if len(proxy.CAContentProvider.CurrentCABundleContent()) == 0 || len(proxy.UsernameHeaders.Value()) == 0 {
			return errors.New("the front proxy's CA has not been loaded")
		}
		return nil
	}
}

// readiness is the warm-up: it passes once, and stays so, since an unavailable APIService
// blocks every namespace deletion in the cluster. Only failover can withdraw a replica.
type readiness struct {
	synced, hasNodes func() bool
	progress         func() scraper.Progress
	peerServing      func(context.Context) bool

	mu      sync.Mutex
	ready   bool
	waiting error
}

func (r *readiness) check() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.ready && r.waiting == nil {
		return errNotSynced
	}
	return r.waiting
}

func (r *readiness) set(waiting error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ready, r.waiting = waiting == nil, waiting
}

// run returns once the server is ready, or ctx ends.
func (r *readiness) run(ctx context.Context) {
	var syncedAt time.Time
	for announced := false; ; {
		pause, waiting := progressCheck, errNotSynced
		if r.synced() {
			if syncedAt.IsZero() {
				syncedAt = time.Now()
			}
			pause, waiting = r.assess(ctx, time.Since(syncedAt) >= warmUp)
		}
		if r.set(waiting); waiting == nil {
			return
		}
		if errors.Is(waiting, errNoValues) && !announced {
			announced = true
			klog.ErrorS(waiting, "Staying unready")
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

var errNoValues = errors.New("no kubelet has given a value, and another replica is serving")

// assess says what the server is waiting for, and when to look again. While
// another replica serves, waiting costs nothing, so it waits to lose no value.
func (r *readiness) assess(ctx context.Context, warmedUp bool) (time.Duration, error) {
	progress := r.progress()
	var flaw error
	switch {
	case progress.Unsettled > 0 && !warmedUp:
		return progressCheck, fmt.Errorf("%d nodes have neither given values nor failed", progress.Unsettled)
	case progress.Warming > 0 && !warmedUp:
		flaw = fmt.Errorf("%d nodes need a second sample, and another replica is serving", progress.Warming)
	case !progress.AnyValues && r.hasNodes():
		flaw = errNoValues
	}
	if flaw != nil && r.peerServing(ctx) {
		return peerCheck, flaw
	}
	return 0, nil
}
