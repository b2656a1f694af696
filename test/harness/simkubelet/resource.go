package simkubelet

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// resourceWriter writes a report as /metrics/resource.
type resourceWriter struct {
	*report
	out    []byte
	family string
}

const (
	swapHelp  = " in bytes. Reported only on non-windows systems"
	cpuHelp   = "[STABLE] Cumulative cpu time consumed by the "
	usageHelp = "[STABLE] Current working set of the "
)

func appendResource(out []byte, r *report) []byte {
	w := resourceWriter{report: r, out: out}
	w.containerFamilies()

	w.begin("node_cpu_usage_seconds_total", "counter", cpuHelp+"node in core-seconds")
	w.nodeSeries(cpuSeconds(&r.root.sample))
	w.begin("node_memory_working_set_bytes", "gauge", usageHelp+"node in bytes")
	w.nodeSeries(float64(r.root.Memory))
	w.begin("node_swap_usage_bytes", "gauge", "[ALPHA] Current swap usage of the node"+swapHelp)
	w.nodeSeries(float64(r.root.Swap))

	w.podFamilies()
	w.begin("resource_scrape_error", "gauge",
		"[STABLE] 1 if there was an error while getting container metrics, 0 otherwise")
	return append(w.out, "resource_scrape_error 0\n"...)
}

// noTime marks a series without a timestamp.
const noTime instant = 0

func (w *resourceWriter) containerFamilies() {
	if len(w.containers) == 0 {
		return
	}
	compare := func(a, b *containerReading) int {
		return cmp.Or(strings.Compare(a.name, b.name), comparePods(&w.pods[a.pod], &w.pods[b.pod]))
	}
	sorted := sortedPointers(w.containers, compare)
	family := func(name, kind, help string, point func(*containerReading) (float64, instant)) {
		w.begin(name, kind, help)
		for i, c := range sorted {
			value, at := point(c)
			if i > 0 && compare(sorted[i-1], c) == 0 {
				if _, before := point(sorted[i-1]); w.hasSameStamp(before, at) {
					continue
				}
			}
			w.text(name, `{container="`, c.name, `",`)
			w.podLabels(&w.pods[c.pod])
			w.point(value, at)
		}
	}
	family("container_cpu_usage_seconds_total", "counter", cpuHelp+"container in core-seconds",
		func(c *containerReading) (float64, instant) { return cpuSeconds(&c.sample), c.at })
	family("container_memory_working_set_bytes", "gauge", usageHelp+"container in bytes",
		func(c *containerReading) (float64, instant) { return float64(c.Memory), c.at })
	family("container_start_time_seconds", "gauge", "[STABLE] Start time of the container since unix epoch in seconds",
		func(c *containerReading) (float64, instant) {
			return float64(w.startTime(c).UnixNano()) / 1e9, noTime
		})
	family("container_swap_limit_bytes", "gauge", "[ALPHA] Current amount of the container swap limit"+swapHelp,
		func(*containerReading) (float64, instant) { return 0, w.now })
	family("container_swap_usage_bytes", "gauge", "[ALPHA] Current amount of the container swap usage"+swapHelp,
		func(c *containerReading) (float64, instant) { return float64(w.reducedSwap(c)), w.now })
}

func (w *resourceWriter) podFamilies() {
	if len(w.pods) == 0 {
		return
	}
	sorted := sortedPointers(w.pods, comparePods)
	family := func(name, kind, help string, value func(*sample) float64) {
		w.begin(name, kind, help)
		for i, p := range sorted {
			if i > 0 && comparePods(sorted[i-1], p) == 0 && w.hasSameStamp(sorted[i-1].at, p.at) {
				continue
			}
			w.text(name, "{")
			w.podLabels(p)
			w.point(value(&p.sample), p.at)
		}
	}
	family("pod_cpu_usage_seconds_total", "counter", cpuHelp+"pod in core-seconds", cpuSeconds)
	family("pod_memory_working_set_bytes", "gauge", usageHelp+"pod in bytes",
		func(s *sample) float64 { return float64(s.Memory) })
	family("pod_swap_usage_bytes", "gauge", "[ALPHA] Current amount of the pod swap usage"+swapHelp,
		func(s *sample) float64 { return float64(s.Swap) })
}

// hasSameStamp reports whether two lines of one series would have the same timestamp, or both none. A kubelet then
// writes only the first. So two instances of one name have two counters, but one start time, which may be either's.
func (w *resourceWriter) hasSameStamp(a, b instant) bool {
	return w.fault.OmitsTimes() || a.time().UnixMilli() == b.time().UnixMilli()
}

func (w *resourceWriter) text(parts ...string) {
	for _, part := range parts {
		w.out = append(w.out, part...)
	}
}

func (w *resourceWriter) begin(family, kind, help string) {
	w.family = family
	w.text("# HELP ", family, " ", help, "\n# TYPE ", family, " ", kind, "\n")
}

func (w *resourceWriter) podLabels(p *podReading) {
	w.text(`namespace="`, p.namespace, `",pod="`, p.name, `"}`)
}

func (w *resourceWriter) nodeSeries(value float64) {
	w.text(w.family)
	w.point(value, w.root.at)
}

func (w *resourceWriter) point(value float64, at instant) {
	w.out = strconv.AppendFloat(append(w.out, ' '), value, 'g', -1, 64)
	if at != noTime && !w.fault.OmitsTimes() {
		w.out = strconv.AppendInt(append(w.out, ' '), w.clock(at).UnixMilli(), 10)
	}
	w.out = append(w.out, '\n')
}

func cpuSeconds(s *sample) float64 { return float64(nano(s.totals.cpu)) / 1e9 }

func comparePods(a, b *podReading) int {
	return cmp.Or(strings.Compare(a.namespace, b.namespace), strings.Compare(a.name, b.name))
}

func sortedPointers[T any](items []T, compare func(a, b *T) int) []*T {
	sorted := make([]*T, len(items))
	for i := range items {
		sorted[i] = &items[i]
	}
	slices.SortStableFunc(sorted, compare)
	return sorted
}
