package throttling

import (
	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/common/report"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// Describe returns a pod's item in the report on throttling. It returns false if the pod is nil, or does not run under
// a CPU limit.
func (s *Store) Describe(pod *inventory.Pod) (report.Item, bool) {
	if pod == nil {
		return report.Item{}, false
	}
	throttled := s.Of(pod, sample.Now())
	item := report.Item{Value: throttled.Worst.describe(pod.Name)}
	for _, c := range throttled.Containers {
		item.Containers = append(item.Containers, c.describe(c.Name.Value()))
	}
	return item, throttled.Worst.Reason != reason.NoCPULimit && throttled.Worst.Reason != reason.NotRunning
}

func (v Value) describe(name string) report.Value {
	if v.Reason != reason.None {
		return report.Value{Name: name, Reason: v.Reason.String()}
	}
	return report.Value{Name: name, ThrottledRatio: &v.Ratio}
}
