package server

import (
	"errors"
	"net/http"
	"time"

	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
)

const maxAuthenticationWait = 15 * time.Second

var errNotSynced = errors.New("nodes and pods are still being listed")

// prerequisite is a readiness check of an optional part.
type prerequisite struct {
	name  string
	check func() error
}

func (s *Server) checkSynced() error {
	if !s.inventory.Synced() {
		return errNotSynced
	}
	return nil
}

// checkPrerequisites passes once the replica is waiting only for scrapes.
func (s *Server) checkPrerequisites() error {
	if err := s.checkSynced(); err != nil {
		return err
	}
	for _, p := range s.prerequisites {
		if err := p.check(); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) addHealthChecks(config *genericapiserver.Config) {
	check := func(name string, run func() error) healthz.HealthChecker {
		return healthz.NamedCheck(name, func(*http.Request) error { return run() })
	}
	timely := check("metric-collection-timely", s.scraper.CheckTimely)
	ready := []healthz.HealthChecker{
		check("metric-storage-ready", s.replica.Check),
		check("metric-informer-sync", s.checkSynced), check("metadata-informer-sync", s.checkSynced),
		check("authentication-sync", authenticationLoaded(config)),
	}
	for _, p := range s.prerequisites {
		ready = append(ready, check(p.name, p.check))
	}
	config.ReadyzChecks = append(config.ReadyzChecks, ready...)
	config.HealthzChecks = append(append(config.HealthzChecks, ready...), timely)
	// Existing probes may ask for this check on /livez. It always passes there, because a restart would only make a
	// slow first list begin again.
	config.LivezChecks = append(config.LivezChecks, timely,
		check("metadata-informer-sync", func() error { return nil }))
}

// authenticationLoaded fails while the front proxy's settings are being read from
// the cluster: until then the aggregator's requests count as anonymous. It gives up
// after a while, since a cluster need not have a front proxy.
func authenticationLoaded(config *genericapiserver.Config) func() error {
	giveUp := time.Now().Add(maxAuthenticationWait)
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
