package custommetrics

import (
	"math"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/extras/throttling"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// pressureWindow is the time over which the kernel averages the pressure stat avg60.
const pressureWindow = time.Minute

// wholeNode is used in place of the name of a system container.
const wholeNode sample.Hash = 0

// subject is a node, a pod, or a claim as one pod sees it.
type subject struct {
	values usage.NodeValues
	// Either node or pod is set. key and claim are used only with pod.
	node  *inventory.Node
	pod   *inventory.Pod
	key   sample.Key
	claim sample.Hash
	now   sample.Instant
}

func (s *subject) keyOf(stat sample.Stat) sample.StatKey {
	return sample.StatKey{Of: s.key, Claim: s.claim, Stat: stat}
}

// reading is one value of one metric. If why is set, there is no value.
type reading struct {
	why reason.Reason
	// node is the name of the pod's node. It is empty for other subjects.
	node   string
	time   sample.Time
	window time.Duration
	value  float64
}

// quantity returns the value with six decimals. A whole number stays exact.
func (r reading) quantity() resource.Quantity {
	if r.value == math.Trunc(r.value) || r.value > 1e12 {
		return *resource.NewQuantity(int64(r.value), resource.DecimalSI)
	}
	return *resource.NewScaledQuantity(int64(math.Round(r.value*1e6)), resource.Micro)
}

func (r reading) windowSeconds() *int64 {
	if r.window == 0 {
		return nil
	}
	return new(int64(r.window.Seconds()))
}

// metric reads one value of a subject.
type metric func(*subject) reading

func gauge(stat sample.Stat, window time.Duration) metric {
	return func(s *subject) reading {
		g, why := s.values.Gauge(s.keyOf(stat), s.now)
		return reading{why: why, time: g.Time, window: window, value: g.Value}
	}
}

// cores reads the CPU of a system container such as the kubelet, or of the wholeNode.
func cores(systemContainer sample.Hash) metric {
	return func(s *subject) reading {
		v := s.values.Value(sample.Key{Container: systemContainer}, s.now)
		return reading{why: v.Reason, time: v.Time, window: v.Window, value: float64(v.Rate) / 1e9}
	}
}

func workingSet(systemContainer sample.Hash) metric {
	return func(s *subject) reading {
		v := s.values.Value(sample.Key{Container: systemContainer}, s.now)
		return reading{why: v.Reason, time: v.Time, value: float64(v.WorkingSet)}
	}
}

func network(stat sample.Stat) metric {
	return func(s *subject) reading {
		// For such a pod, the kubelet reports the traffic of the whole node.
		if s.pod != nil && s.pod.HostNetwork {
			return reading{why: reason.HostNetwork}
		}
		t := s.values.Extra(s.keyOf(stat), s.now)
		return reading{why: t.Reason, time: t.Time, window: t.Window, value: float64(t.BytesPerSecond)}
	}
}

func allocatableCores(node *inventory.Node) float64 {
	return float64(node.Resources.Value().Requests.CPU) / 1000
}

func allocatableBytes(node *inventory.Node) float64 {
	return float64(node.Resources.Value().Requests.Memory)
}

func shareOf(part metric, allocatable func(*inventory.Node) float64) metric {
	return func(s *subject) reading {
		r, whole := part(s), allocatable(s.node)
		if r.why == reason.None && whole <= 0 {
			return reading{why: reason.NotReported}
		}
		r.value /= whole
		return r
	}
}

// activityMetrics returns the metrics that both nodes and pods have.
func activityMetrics() map[string]metric {
	return map[string]metric{
		"network_receive_bytes_per_second":  network(sample.NetworkReceived),
		"network_transmit_bytes_per_second": network(sample.NetworkSent),
		"cpu_pressure_waiting_ratio":        gauge(sample.CPUWaiting, pressureWindow),
		"memory_pressure_waiting_ratio":     gauge(sample.MemoryWaiting, pressureWindow),
		"memory_pressure_stalled_ratio":     gauge(sample.MemoryStalled, pressureWindow),
		"io_pressure_waiting_ratio":         gauge(sample.IOWaiting, pressureWindow),
		"io_pressure_stalled_ratio":         gauge(sample.IOStalled, pressureWindow),
	}
}

func podMetrics(throttled *throttling.Store) map[string]metric {
	metrics := activityMetrics()
	if throttled != nil {
		metrics["cpu_throttled_ratio"] = func(s *subject) reading {
			v := throttled.Of(s.pod, s.now).Worst
			return reading{why: v.Reason, time: v.Time, window: v.Window, value: v.Ratio}
		}
	}
	// Nodes do not have this metric: for a whole machine, the kernel always writes zero.
	metrics["cpu_pressure_stalled_ratio"] = gauge(sample.CPUStalled, pressureWindow)
	metrics["memory_rss_bytes"] = gauge(sample.RSS, 0)
	metrics["processes"] = gauge(sample.Processes, 0)
	metrics["ephemeral_storage_used_bytes"] = gauge(sample.EphemeralStorage, 0)
	return metrics
}

func claimMetrics() map[string]metric {
	return map[string]metric{
		"volume_used_bytes":        gauge(sample.VolumeUsed, 0),
		"volume_used_ratio":        gauge(sample.VolumeUsedShare, 0),
		"volume_inodes_used_ratio": gauge(sample.VolumeInodesShare, 0),
	}
}

func nodeMetrics() map[string]metric {
	metrics := activityMetrics()
	metrics["root_filesystem_used_ratio"] = gauge(sample.RootFilesystemShare, 0)
	metrics["image_filesystem_used_ratio"] = gauge(sample.ImageFilesystemShare, 0)
	for _, name := range []string{"kubelet", "runtime", "pods"} {
		metrics[name+"_cpu_usage_cores"] = cores(sample.HashOf(name))
		metrics[name+"_memory_working_set_bytes"] = workingSet(sample.HashOf(name))
	}
	metrics["pods_cpu_allocatable_ratio"] = shareOf(metrics["pods_cpu_usage_cores"], allocatableCores)
	metrics["pods_memory_allocatable_ratio"] = shareOf(metrics["pods_memory_working_set_bytes"], allocatableBytes)
	return metrics
}

// externalPrefix shows that a metric is about nodes. The URL of an external metric does not name a resource.
const externalPrefix = "node_"

func externalMetrics() map[string]metric {
	ofNodes := nodeMetrics()
	ofNodes["cpu_usage_cores"] = cores(wholeNode)
	ofNodes["cpu_allocatable_ratio"] = shareOf(cores(wholeNode), allocatableCores)
	ofNodes["memory_working_set_bytes"] = workingSet(wholeNode)
	ofNodes["memory_allocatable_ratio"] = shareOf(workingSet(wholeNode), allocatableBytes)
	metrics := map[string]metric{}
	for name, m := range ofNodes {
		metrics[externalPrefix+name] = m
	}
	return metrics
}
