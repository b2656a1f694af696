package server

import (
	"cmp"
	"context"
	"net/http"

	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/metricsserver/metrics-server/internal/gaps"
	"github.com/metricsserver/metrics-server/internal/readiness"
	"github.com/metricsserver/metrics-server/pkg/scraper"
)

// readinessConfig has its own client, so that no other request delays a Lease.
func (o *Options) readinessConfig(cluster *rest.Config, namespace string) (readiness.Config, error) {
	client, err := kubernetes.NewForConfig(cluster)
	return readiness.Config{
		Client: client, Patience: o.patience(), Service: o.serviceName, NodeSelector: o.kubelet.selector.String(),
		LeaseNamespace: cmp.Or(o.leaseNamespace, namespace), LeaseName: o.leaseName,
	}, err
}

// addReplica adds the part that decides whether this pod is ready, and the Events that only a ready pod writes.
func (s *Server) addReplica(c *Config) error {
	c.readiness.Prerequisites, c.readiness.Covered = s.checkPrerequisites, s.scraper.Covered
	c.readiness.Progress = func() readiness.Progress { return readiness.Progress(s.scraper.Progress()) }
	c.readiness.Nodes = s.selectedNodes
	s.replica = readiness.New(c.readiness)

	events := gaps.NewEventWriter(c.client.CoreV1(), s.api.Census)
	writeEvents := func(ctx context.Context) {
		events.Run(ctx, scraper.Patience(c.scraper.Resolution), s.replica.Check)
	}
	s.untilShutdown = append(s.untilShutdown, s.replica.Run, writeEvents)

	buildChain := c.generic.BuildHandlerChainFunc
	c.generic.BuildHandlerChainFunc = func(handler http.Handler, config *genericapiserver.Config) http.Handler {
		return s.replica.Wrap(buildChain(handler, config))
	}
	return s.addMonitor(c)
}

// addMonitor adds the metrics that alerts on outages need.
func (s *Server) addMonitor(c *Config) error {
	isReady := func() bool {
		return s.replica.Check() == nil && s.checkPrerequisites() == nil
	}
	monitor := readiness.NewMonitor(c.readiness.Client.Discovery().RESTClient(), isReady)
	s.untilShutdown = append(s.untilShutdown, monitor.Run)
	return s.registerer.Register(monitor)
}

func (s *Server) selectedNodes() (count int) {
	for _, node := range s.inventory.Nodes() {
		if node.Selected {
			count++
		}
	}
	return count
}
