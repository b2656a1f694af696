package server

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/kubernetes"

	"github.com/metricsserver/metrics-server/internal/mainpath/gaps"
	"github.com/metricsserver/metrics-server/internal/operation/readiness"
)

// addReplica adds the part that decides whether this pod is ready, and the Events that only a ready pod writes.
func (s *Server) addReplica(c *Config) error {
	// The Leases have a client of their own, so that no other request can delay them.
	client, err := kubernetes.NewForConfig(c.cluster)
	if err != nil {
		return fmt.Errorf("creating the client for Leases: %w", err)
	}
	o := c.options
	s.replica = readiness.New(readiness.Config{
		Client:         client,
		GracePeriod:    o.gracePeriod(),
		LeaseNamespace: cmp.Or(o.leaseNamespace, c.namespace),
		LeaseName:      o.leaseName,
		Service:        o.serviceName,
		NodeSelector:   o.kubelet.selector.String(),
		Prerequisites:  s.checkPrerequisites,
		Nodes:          s.selectedNodes,
		Progress:       func() readiness.Progress { return readiness.Progress(s.scraper.Progress()) },
		Covered:        s.scraper.Covered,
		Withdrew:       c.listener.Drain,
	})

	events := gaps.NewEventWriter(c.client.CoreV1(), s.api.Census)
	writeEvents := func(ctx context.Context) {
		events.Run(ctx, o.gracePeriod(), s.replica.Check)
	}
	s.untilShutdown = append(s.untilShutdown, s.replica.Run, writeEvents)

	buildChain := c.generic.BuildHandlerChainFunc
	c.generic.BuildHandlerChainFunc = func(handler http.Handler, config *genericapiserver.Config) http.Handler {
		return s.replica.Wrap(buildChain(handler, config))
	}
	return s.addMonitor(client)
}

// addMonitor adds the metrics that alerts on outages need.
func (s *Server) addMonitor(client kubernetes.Interface) error {
	isReady := func() bool {
		return s.replica.Check() == nil && s.checkPrerequisites() == nil
	}
	monitor := readiness.NewMonitor(client.Discovery().RESTClient(), isReady)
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
