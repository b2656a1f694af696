package scraper

import (
	"time"

	"k8s.io/klog/v2"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/pkg/storage"
)

// explainLevel is the -v from which the log shows each choice of the scraper and of storage.
const explainLevel = 4

func isExplaining() bool { return klog.V(explainLevel).Enabled() }

func (s *scrape) logScrape(asked request, got outcome, r *result) {
	if !isExplaining() {
		return
	}
	logger := klog.LoggerWithValues(klog.Background(), "node", s.node.Name, "endpoint", asked.endpoint.String(),
		"why", asked.why, "took", time.Since(s.start).Round(time.Millisecond))
	if got.address.Host != "" {
		logger = logger.WithValues("address", got.address.String())
	}
	if r.err != nil {
		logger = logger.WithValues("err", reason.Printable(r.err.Error(), maxDetail))
	}
	if got.problem != noProblem {
		logger = logger.WithValues("problem", got.problem.String())
	}
	logger.V(explainLevel).Info("Scraped", "next", r.next.String())
}

// logSamples logs each series that did not simply advance.
func (s *scrape) logSamples(explanations []storage.Explanation) {
	// Storage has only hashes of names.
	pods := map[sample.Hash]*inventory.Pod{}
	for pod := range s.config.Inventory.Pods(inventory.PodQuery{Node: s.node.Name}) {
		pods[pod.Key] = pod
	}
	for _, result := range explanations {
		logger := klog.LoggerWithValues(klog.Background(), "node", s.node.Name)
		if pod := pods[result.Key.Pod]; pod != nil && pod.HasUID(result.Key.UID) {
			logger = logger.WithValues("pod", klog.KRef(pod.Namespace.Value(), pod.Name),
				"container", containerName(pod, result.Key.Container))
		} else if result.Key.Pod != 0 {
			logger = logger.WithValues("pod", "(not one of the node's)")
		}
		logger = logger.WithValues("decision", result.Decision.String())
		if result.Surprises != 0 {
			logger = logger.WithValues("surprise", result.Surprises.String())
		}
		logger.V(explainLevel).Info("Sample", "value", describeValue(result))
	}
}

func containerName(pod *inventory.Pod, key sample.Hash) string {
	for _, containers := range [][]inventory.Container{pod.Running, pod.Waiting} {
		for _, container := range containers {
			if container.Key == key {
				return container.Name.Value()
			}
		}
	}
	return "(not running)"
}

func describeValue(result storage.Explanation) string {
	switch {
	case result.NewValue:
		return "new"
	case result.Withheld == reason.None:
		return "kept"
	}
	return "withheld: " + result.Withheld.String()
}
