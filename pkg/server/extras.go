package server

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/metricsserver/metrics-server/internal/common/report"
	"github.com/metricsserver/metrics-server/internal/extras/custommetrics"
	"github.com/metricsserver/metrics-server/internal/extras/fullsummary"
	"github.com/metricsserver/metrics-server/internal/extras/sizing"
	"github.com/metricsserver/metrics-server/internal/extras/throttling"
	"github.com/metricsserver/metrics-server/internal/extras/volumes"
	"github.com/metricsserver/metrics-server/internal/extras/watchlog"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
	"github.com/metricsserver/metrics-server/pkg/api"
)

// needsFullSummary reports whether any extra that is on needs the kubelets' full Summary.
func (o *Options) needsFullSummary() bool {
	return o.ephemeralStorage || o.customMetrics || o.externalMetrics
}

// extraTypes returns the API types of the extras, whose names the OpenAPI documents need.
func extraTypes() *runtime.Scheme { return custommetrics.NewScheme() }

// addExtras adds the extras that the flags turn on. Nothing is created for one that is off.
func (s *Server) addExtras(c *Config) {
	o := c.options
	if o.watch {
		s.addWatch()
	}
	// Sizing has no flag.
	s.addSizing(o)
	if o.needsFullSummary() {
		s.addFullSummary(o)
		s.addVolumes()
	}
	var throttled *throttling.Store
	if o.throttling {
		throttled = s.addThrottling(o)
	}
	if o.customMetrics {
		s.addCustomMetrics(throttled)
	}
	if o.externalMetrics {
		s.addExternalMetrics()
	}
}

func (s *Server) addWatch() {
	newLog := func(source usage.Source, onPanic func()) usage.WatchLog { return watchlog.New(source, onPanic) }
	feedWatches := s.api.EnableWatch(s.inventory, newLog)
	s.untilExit = append(s.untilExit, feedWatches)
}

func (s *Server) addSizing(o *Options) {
	store := sizing.NewStore(s.usage, o.resolution)
	s.api.Add(api.Extra{
		PodReports:  api.Reports{report.Sizing: store.Describe},
		NodeChanged: func(name string) { store.Observe(name, sample.Now()) },
	})
}

func (s *Server) addFullSummary(o *Options) {
	reader := fullsummary.New(fullsummary.Config{
		Inventory:  s.inventory,
		Store:      s.store,
		Get:        s.scraper.GetFullSummary,
		Published:  s.api.NodeChanged,
		Resolution: o.resolution,
		Storage:    o.ephemeralStorage,
		Custom:     o.customMetrics || o.externalMetrics,
	})
	s.untilExit = append(s.untilExit, reader.Run)
}

func (s *Server) addVolumes() {
	reporter := volumes.Reporter{Join: s.usage}
	s.api.Add(api.Extra{
		NodeReports: api.Reports{report.Volumes: reporter.DescribeNode},
		PodReports:  api.Reports{report.Volumes: reporter.DescribePod},
	})
}

func (s *Server) addThrottling(o *Options) *throttling.Store {
	store := throttling.NewStore(o.gracePeriod())
	describe := func(item *usage.Item, _ usage.Absence) (report.Item, bool) {
		return store.Describe(s.inventory.Pod(item.Position))
	}
	s.api.Add(api.Extra{PodReports: api.Reports{report.Throttling: describe}})
	poll := func(ctx context.Context) { store.Run(ctx, s.inventory, s.scraper.FetchBeside) }
	s.untilExit = append(s.untilExit, poll)
	return store
}

// addCustomMetrics includes the metrics on throttling, unless throttled is nil.
func (s *Server) addCustomMetrics(throttled *throttling.Store) {
	provider := custommetrics.NewProvider(s.usage, throttled)
	s.api.Add(api.Extra{InstallGroup: provider.InstallCustom})
}

func (s *Server) addExternalMetrics() {
	provider := custommetrics.NewProvider(s.usage, nil)
	s.inventory.OnNode(provider.NodeChanged)
	s.api.Add(api.Extra{InstallGroup: provider.InstallExternal, NodeChanged: provider.NodeChanged})
}
