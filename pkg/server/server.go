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

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
	"github.com/metricsserver/metrics-server/internal/operation/readiness"
	"github.com/metricsserver/metrics-server/internal/operation/self"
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
	usage      *usage.Join
	scraper    *scraper.Scraper
	api        *api.API
	replica    *readiness.Replica
	generic    *genericapiserver.GenericAPIServer

	prerequisites []prerequisite
	// The loops in untilShutdown end when the server is told to stop. Those in untilExit keep running during the
	// shutdown delay, so that the last requests still get current values.
	untilShutdown, untilExit []func(context.Context)
}

// New creates and connects the parts. It registers their metrics for the process, and so can be called only once.
func New(c *Config) (*Server, error) {
	o := c.options
	klog.InfoS("Starting metrics-server", "version", c.version, "resolution", o.resolution,
		"source", o.kubelet.source.String())
	s := &Server{cluster: c.cluster, registerer: legacyregistry.Registerer()}
	if err := s.addMainPath(c); err != nil {
		return nil, err
	}
	if err := s.addDiagnostics(c); err != nil {
		return nil, err
	}
	if err := s.addCertificate(c); err != nil {
		return nil, err
	}
	if err := s.addReplica(c); err != nil {
		return nil, err
	}
	s.addExtras(c)
	s.addHealthChecks(c.generic)

	var err error
	s.generic, err = c.generic.Complete(c.informers).New("metrics-server", genericapiserver.NewEmptyDelegate())
	if err != nil {
		return nil, fmt.Errorf("creating the API server: %w", err)
	}
	return s, s.api.Install(s.generic)
}

// addMainPath adds the parts that CPU and memory values go through. The scraper asks the kubelets of the inventory's
// nodes, and writes to the store. The API reads the inventory and the store, through their join.
func (s *Server) addMainPath(c *Config) (err error) {
	o, k := c.options, &c.options.kubelet
	s.inventory = inventory.New(inventory.Options{NodeSelector: k.selector.selector, Claims: o.needsFullSummary()})
	s.store = storage.New(o.gracePeriod())
	s.usage = &usage.Join{Inventory: s.inventory, Stored: s.storedValues, EphemeralStorage: o.ephemeralStorage}
	s.api, err = api.New(api.Config{
		Usage:      s.usage,
		Registerer: s.registerer,
		Version:    c.version,
		// The scraper is created next, long before the first request.
		Status: func() reason.Status { return s.scraper.Status() },
	})
	if err != nil {
		return err
	}
	s.scraper, err = scraper.New(scraper.Config{
		Inventory:         s.inventory,
		Store:             s.store,
		Client:            c.kubelets,
		Registerer:        s.registerer,
		Resolution:        o.resolution,
		Timeout:           k.timeout,
		Source:            scraper.Source(k.source),
		Self:              scraper.Self{NodeName: k.nodeName, Namespace: self.Namespace(), Hostname: self.Hostname()},
		AddressTypes:      k.nodeAddressTypes(),
		Port:              k.port,
		UseNodeStatusPort: k.useNodeStatusPort,
		HasExtras:         o.needsFullSummary(),
		Published:         s.api.NodeChanged,
	})
	if err != nil {
		return err
	}
	s.untilExit = append(s.untilExit, s.scraper.Run, s.collectLessUntilSynced)
	if c.tokens != nil {
		s.untilExit = append(s.untilExit, c.tokens.Run)
	}
	return nil
}

func (s *Server) storedValues(node inventory.Name) usage.NodeValues {
	values := s.store.NodeByHandle(node)
	if values == nil {
		// A nil pointer inside the interface would not compare equal to nil.
		return nil
	}
	return values
}

// addDiagnostics adds the metrics that belong to no single part, and the warning about the limit on open files.
func (s *Server) addDiagnostics(c *Config) error {
	on := extraRequests{throttling: c.options.throttling, fullSummary: c.options.needsFullSummary()}
	s.untilShutdown = append(s.untilShutdown, func(ctx context.Context) { s.watchOpenFiles(ctx, on) })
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
	running.Go(func() {
		// The server is of no use without the inventory, so it stops if that fails.
		err := s.inventory.Run(untilExit, s.cluster)
		shutDown(err)
	})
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
