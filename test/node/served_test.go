//go:build realnode

package node

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	custommetrics "k8s.io/metrics/pkg/apis/custom_metrics/v1beta2"
	metrics "k8s.io/metrics/pkg/apis/metrics/v1beta1"
)

// servedValue is one number of a response, with the way to judge it.
type servedValue struct {
	metric    string
	value     float64
	timestamp time.Time
	truth     func(readings) (span, error)
	// allowed is how far outside the truth it may lie.
	allowed float64
}

func (s source) ask(ctx context.Context, uri string, response any) error {
	body, err := s.Get(ctx, uri)
	if err != nil {
		return fmt.Errorf("%s: %s: %w: %s", s.name, uri, err, body)
	}
	return json.Unmarshal(body, response)
}

// values returns all that s serves for of and that the cgroup files can confirm.
func (s source) values(ctx context.Context, of subject) ([]servedValue, error) {
	usage, err := s.usage(ctx, of)
	if err != nil || !s.full {
		return usage, err
	}
	pressure, err := s.pressure(ctx, of)
	return append(usage, pressure...), err
}

// usage returns CPU, memory and swap.
func (s source) usage(ctx context.Context, of subject) ([]servedValue, error) {
	var served struct {
		metrics.NodeMetrics
		Containers []metrics.ContainerMetrics `json:"containers"`
	}
	if err := s.ask(ctx, "/apis/metrics.k8s.io/v1beta1/"+of.path, &served); err != nil {
		return nil, err
	}
	if len(served.Containers) > 0 {
		served.Usage = served.Containers[0].Usage
	}
	at := served.Timestamp.Time
	millicores := served.Usage.Cpu().AsApproximateFloat64() * 1000
	values := []servedValue{{
		metric: "cpu (m)", value: millicores, timestamp: at, allowed: 2 + millicores*s.cpuShare,
		truth: func(r readings) (span, error) { return r.millicores(of.usageCgroup, at, served.Window.Duration) },
	}}
	for resource, bytes := range map[corev1.ResourceName]func(counters) float64{
		corev1.ResourceMemory: counters.workingSet, "swap": counters.swap,
	} {
		quantity, found := served.Usage[resource]
		if !found {
			if resource == corev1.ResourceMemory || s.full || of.usageCgroup == rootCgroup {
				return nil, fmt.Errorf("%s: %s has no %s", s.name, of.name, resource)
			}
			continue
		}
		mebibytes := quantity.AsApproximateFloat64() / mebibyte
		// Memory can move and come back between two readings.
		values = append(values, servedValue{
			metric: string(resource) + " (Mi)", value: mebibytes, timestamp: at, allowed: 0.5 + mebibytes*0.03,
			truth: func(r readings) (span, error) {
				return r.gauge(of.usageCgroup, at, func(c counters) float64 { return bytes(c) / mebibyte })
			},
		})
	}
	return values, nil
}

// pressure returns the pressure metrics, in percent as the files have them.
func (s source) pressure(ctx context.Context, of subject) ([]servedValue, error) {
	var values []servedValue
	for _, resource := range []string{"cpu", "memory", "io"} {
		for state, line := range map[string]string{"waiting": "some", "stalled": "full"} {
			metric := resource + "_pressure_" + state + "_ratio"
			if metric == "cpu_pressure_stalled_ratio" && of.pressureCgroup == rootCgroup {
				// Nodes do not have this metric, since the kernel always writes zero for a whole machine.
				continue
			}
			var list custommetrics.MetricValueList
			if err := s.ask(ctx, "/apis/custom.metrics.k8s.io/v1beta2/"+of.path+"/"+metric, &list); err != nil {
				return nil, err
			}
			if len(list.Items) != 1 {
				return nil, fmt.Errorf("%s has %d values of %s", of.name, len(list.Items), metric)
			}
			at := list.Items[0].Timestamp.Time
			values = append(values, servedValue{
				metric: metric + " (%)", value: list.Items[0].Value.AsApproximateFloat64() * 100,
				timestamp: at, allowed: 0.1,
				truth: func(r readings) (span, error) {
					return r.gauge(of.pressureCgroup, at,
						func(c counters) float64 { return c[resource+".pressure "+line+" avg60"] })
				},
			})
		}
	}
	return values, nil
}
