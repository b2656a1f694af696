package server

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/metrics/legacyregistry"
	_ "k8s.io/component-base/metrics/prometheus/restclient" // for the rest_client_* metrics
	"k8s.io/klog/v2"

	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/readiness"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/pkg/api"
	"github.com/metricsserver/metrics-server/pkg/scraper"
	"github.com/metricsserver/metrics-server/pkg/storage"
)

// Server is a metrics server that is ready to run, once.
type Server struct {
	cluster    *rest.Config
	registerer prometheus.Registerer
	inventory  *inventory.Inventory
	store      *storage.Store
	scraper    *scraper.Scraper
	api        *api.API
	replica    *readiness.Replica
	generic    *genericapiserver.GenericAPIServer

	prerequisites []prerequisite
	// untilShutdown holds the loops that end when the server is told to stop. Those in untilExit go on
	// through the shutdown delay, so that answers stay current.
	untilShutdown, untilExit []func(context.Context)
}

// New connects the parts. It registers their metrics for the process, and so can be
// called only once.
func New(c *Config) (*Server, error) {
	klog.InfoS("Starting metrics-server", "version", c.version, "resolution", c.scraper.Resolution,
		"source", c.scraper.Source.String())
	s := &Server{
		cluster:    c.cluster,
		registerer: legacyregistry.Registerer(),
		inventory:  inventory.New(c.inventory),
		store:      storage.New(scraper.Patience(c.scraper.Resolution)),
	}
	for _, add := range []func(*Config) error{
		s.addMainPath, s.addCertificate, s.addReplica, s.addFullSummary, s.addExtras,
	} {
		if err := add(c); err != nil {
			return nil, err
		}
	}
	s.addHealthChecks(c.generic)

	var err error
	s.generic, err = c.generic.Complete(c.informers).New("metrics-server", genericapiserver.NewEmptyDelegate())
	if err != nil {
		return nil, fmt.Errorf("creating the API server: %w", err)
	}
	return s, s.api.Install(s.generic)
}

// addMainPath adds the scraper and the API.
func (s *Server) addMainPath(c *Config) error {
	var err error
	c.api.Inventory, c.api.Store, c.api.Registerer = s.inventory, s.store, s.registerer
	c.api.Version, c.api.Status = c.version, func() reason.Status { return s.scraper.Status() }
	s.api, err = api.New(c.api)
	if err != nil {
		return err
	}
	c.scraper.Inventory, c.scraper.Store, c.scraper.Registerer = s.inventory, s.store, s.registerer
	c.scraper.Published = s.api.NodeChanged
	s.scraper, err = scraper.New(c.scraper)
	if err != nil {
		return err
	}
	s.untilExit = append(s.untilExit, s.scraper.Run, s.api.Run, s.collectLessUntilSynced)
	s.untilShutdown = append(s.untilShutdown, func(ctx context.Context) {
		s.watchOpenFiles(ctx, extraRequests{throttling: c.api.Throttling != nil, fullSummary: c.scraper.HasExtras})
	})
	if c.tokens != nil {
		s.untilExit = append(s.untilExit, c.tokens.Run)
	}
	inventoryAge := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "metrics_server_inventory_age_seconds",
		Help: "Time since nodes and pods were last known to be current. Zero while their watches work.",
	}, func() float64 { return s.inventory.Age().Seconds() })
	return errors.Join(s.registerer.Register(buildInfo(c.version)), s.registerer.Register(inventoryAge))
}

// Run serves until ctx ends and requests have drained.
func (s *Server) Run(ctx context.Context) error {
	untilExit, exit := context.WithCancel(context.WithoutCancel(ctx))
	untilShutdown, shutDown := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer shutDown(nil)
	defer exit()
	running.Go(func() { shutDown(s.inventory.Run(untilExit, s.cluster)) })
	for _, loop := range s.untilExit {
		running.Go(func() { loop(untilExit) })
	}
	for _, loop := range s.untilShutdown {
		running.Go(func() { loop(untilShutdown) })
	}

	err := s.generic.PrepareRun().RunWithContext(untilShutdown)
	if err != nil || ctx.Err() != nil {
		return err
	}
	return context.Cause(untilShutdown)
}
