package simkubelet

import (
	"fmt"
	"hash/fnv"
	"strconv"
	"time"
)

// cfsPeriod is the kernel's default.
const cfsPeriod = 100 * time.Millisecond

// otherSeries is about how many more lines a real kubelet writes for each cgroup.
const otherSeries = 50

// cadvisorCgroup is a pod's cgroup, its sandbox or one of its containers.
type cadvisorCgroup struct {
	labels, time       string
	periods, throttled uint64
	hasQuota           bool
}

// appendCadvisor writes /metrics/cadvisor as a kubelet does that cannot filter it. Every container has a
// limit, and has been throttled at its present ratio since it started. In a pod of one container, the pod's cgroup
// takes all the throttling, as it can on a real node. The other families are only bulk.
func appendCadvisor(body []byte, r *report) []byte {
	cgroups := r.cadvisorCgroups()
	family := func(name string, needsQuota bool, value func(*cadvisorCgroup) uint64) {
		body = fmt.Appendf(body, "# HELP %[1]s Simulated.\n# TYPE %[1]s counter\n", name)
		for i := range cgroups {
			if c := &cgroups[i]; c.hasQuota || !needsQuota {
				body = append(strconv.AppendUint(append(append(body, name...), c.labels...), value(c), 10), c.time...)
			}
		}
	}
	bulk := func(prefix string, series uint64) {
		for i := range series {
			family(fmt.Sprint(prefix, i, "_total"), false, func(c *cadvisorCgroup) uint64 {
				return c.periods * i * (i % 3)
			})
		}
	}
	bulk("container_blkio_simulated_", 4)
	family("container_cpu_cfs_periods_total", true, func(c *cadvisorCgroup) uint64 { return c.periods })
	family("container_cpu_cfs_throttled_periods_total", true, func(c *cadvisorCgroup) uint64 { return c.throttled })
	bulk("container_simulated_", otherSeries-4)
	return body
}

func (r *report) cadvisorCgroups() (cgroups []cadvisorCgroup) {
	for _, pod := range r.pods {
		add := func(container, image string, at reading) {
			path, id := "/kubepods/burstable/pod"+pod.uid, ""
			if image != "" {
				sum := fnv.New128a()
				_, _ = fmt.Fprint(sum, pod.uid, container, at.started)
				id = fmt.Sprintf("%x%x", sum.Sum(nil), sum.Sum(nil))
				path += "/" + id
			}
			periods := uint64(time.Duration(max(0, at.at-at.started)) / cfsPeriod)
			cgroups = append(cgroups, cadvisorCgroup{
				labels: fmt.Sprintf("{container=%q,id=%q,image=%q,name=%q,namespace=%q,pod=%q} ",
					container, path, image, id, pod.namespace, pod.name),
				time:    fmt.Sprintf(" %d\n", r.clock(at.at).UnixMilli()),
				periods: periods, throttled: uint64(float64(periods) * at.Throttled), hasQuota: container != "",
			})
		}
		add("", "", pod.reading)
		add("", "registry.example.com/pause:3.10", pod.reading)
		for _, c := range r.containers[pod.first:pod.end] {
			add(c.name, "registry.example.com/team/"+c.name+":v1", c.reading)
		}
		if pod.end-pod.first == 1 {
			own, container := &cgroups[len(cgroups)-3], &cgroups[len(cgroups)-1]
			own.hasQuota, own.time, own.periods = true, container.time, container.periods
			own.throttled, container.throttled = container.throttled, 0
		}
	}
	return cgroups
}
