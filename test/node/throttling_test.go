//go:build realnode

package node

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	custommetrics "k8s.io/metrics/pkg/apis/custom_metrics/v1beta2"

	"github.com/metricsserver/metrics-server/test/harness/must"
)

// cpuStat is one reading of the cpu.stat of a container's cgroup, and of its pod's.
type cpuStat struct {
	at             time.Time
	container, pod periods
}

type periods struct{ all, throttled float64 }

func (p periods) percentSince(first periods) float64 {
	return 100 * (p.throttled - first.throttled) / (p.all - first.all)
}

func readPeriods(cgroup string) periods {
	fields := strings.Fields(string(must.Get(os.ReadFile(filepath.Join(cgroup, "cpu.stat")))))
	value := func(key string) float64 {
		return must.Get(strconv.ParseFloat(fields[slices.Index(fields, key)+1], 64))
	}
	return periods{all: value("nr_periods"), throttled: value("nr_throttled")}
}

// cgroupOf returns the cgroup of a burstable pod's first container. Its parent is the pod's cgroup.
func cgroupOf(pod *corev1.Pod) string {
	_, id, _ := strings.Cut(pod.Status.ContainerStatuses[0].ContainerID, "://")
	inHierarchy := filepath.Join("kubepods", "burstable", "pod"+string(pod.UID), id)
	// With cgroup v1, it is in the hierarchy of the cpu controller.
	if v1 := filepath.Join(cgroupRoot, "cpu", inHierarchy); exists(v1) {
		return v1
	}
	return filepath.Join(cgroupRoot, inHierarchy)
}

func readCPUStat(cgroup string) cpuStat {
	return cpuStat{at: time.Now(), container: readPeriods(cgroup), pod: readPeriods(filepath.Dir(cgroup))}
}

// cpuStats is a growing list of readings. It is safe for concurrent use.
type cpuStats struct {
	mu  sync.Mutex
	all []cpuStat
}

func (s *cpuStats) soFar() []cpuStat {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.all
}

func (n realNode) testThrottling(t *testing.T, recorded *cpuStats) {
	must.Eventually(t, func(context.Context) error {
		const uri = "/apis/custom.metrics.k8s.io/v1beta2/namespaces/questions/pods/throttled/cpu_throttled_ratio"
		answer, err := get[custommetrics.MetricValueList](t.Context(), n, uri)
		if err != nil {
			return err
		}
		served, history := answer.Items[0], recorded.soFar()
		begin := served.Timestamp.Add(-time.Duration(*served.WindowSeconds) * time.Second)
		if len(history) == 0 || begin.Before(history[0].at) {
			return errors.New("the window began before the first reading of cpu.stat")
		}
		if history[len(history)-1].at.Before(served.Timestamp.Add(time.Second)) {
			return errors.New("the window ended after the last reading of cpu.stat")
		}
		// The served times are in whole seconds, so each end may be up to one later.
		var percentages []float64
		for _, from := range []time.Time{begin, begin.Add(time.Second)} {
			for _, to := range []time.Time{served.Timestamp.Time, served.Timestamp.Add(time.Second)} {
				first, last := nearestTo(from, history), nearestTo(to, history)
				percentages = append(percentages,
					max(last.container.percentSince(first.container), last.pod.percentSince(first.pod)))
			}
		}
		got, want := 100*served.Value.AsApproximateFloat64(), spanOf(percentages)
		t.Logf("%.1f%% of periods were throttled; cpu.stat has %.1f to %.1f%%", got, want.low, want.high)
		if got == 0 || !(want.distance(got) <= 2) {
			t.Fail()
		}
		return nil
	})
}

func nearestTo(at time.Time, history []cpuStat) cpuStat {
	return slices.MinFunc(history, func(a, b cpuStat) int { return int(a.at.Sub(at).Abs() - b.at.Sub(at).Abs()) })
}

// recordCPUStat reads the throttled pod's cpu.stat every second, until the test ends.
func (n realNode) recordCPUStat(t *testing.T) *cpuStats {
	pod, err := n.Client.CoreV1().Pods("questions").Get(t.Context(), "throttled", metav1.GetOptions{})
	must.Succeed(t, err)
	cgroup := cgroupOf(pod)
	recorded := &cpuStats{}
	var reader sync.WaitGroup
	reader.Go(func() {
		wait.UntilWithContext(t.Context(), func(context.Context) {
			reading := readCPUStat(cgroup)
			recorded.mu.Lock()
			defer recorded.mu.Unlock()
			recorded.all = append(recorded.all, reading)
		}, time.Second)
	})
	t.Cleanup(reader.Wait)
	return recorded
}
