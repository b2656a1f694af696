package view

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/metricsserver/metrics-server/internal/clients/plugin/snapshot"
	"github.com/metricsserver/metrics-server/internal/clients/plugin/table"
)

// workloadContainer is one row of the sizing view. It combines the containers of one name from all replicas of a
// workload. A replica counts only once it is bound to a node.
type workloadContainer struct {
	containerKey
	replicas int
	// reason says why a replica has no metrics now.
	reason string

	isObserved bool
	// observed is the longest time of any replica.
	observed time.Duration
	// meanCPU is the highest mean of any replica, in millicores. It is nil if no replica has one.
	meanCPU   *float64
	resources [2]sizedResource

	oomKilled bool
	// throttledRatio is the highest of any replica.
	throttledRatio float64
	// throttlingIsUnknown is true if a replica runs under a CPU limit and has no throttled ratio.
	throttlingIsUnknown bool
}

type containerKey struct {
	groupKey
	container string
}

func (k containerKey) compare(other containerKey) int {
	return cmp.Or(k.groupKey.compare(other.groupKey), strings.Compare(k.container, other.container))
}

// sizedResource is the CPU or the memory of a workloadContainer.
type sizedResource struct {
	// These are the highest of any replica. usage is the percentile of CPU, or the peak of memory.
	request, limit, usage float64
	// requested is the sum over the replicas, whose requests differ during a rollout.
	requested          float64
	hasPodLevelRequest bool

	suggestion suggestion
	// freed is nil without a suggestion.
	freed       *float64
	autoscalers []snapshot.Autoscaler
}

func (w *workloadContainer) addReplica(pod *snapshot.Pod, c snapshot.Container, minObserved time.Duration) {
	w.reason = cmp.Or(w.reason, pod.Reason, c.Reason)
	if pod.Node == "" {
		return
	}
	w.replicas++
	w.oomKilled = w.oomKilled || c.OOMKilled
	for r := range w.resources {
		amounts := &w.resources[r]
		amounts.request = max(amounts.request, float64(c.Request[r]))
		amounts.limit = max(amounts.limit, float64(c.Limit[r]))
		amounts.requested += float64(c.Request[r])
		amounts.hasPodLevelRequest = amounts.hasPodLevelRequest || pod.Resources[r].HasOwnRequest
	}
	hasCPULimit := c.Limit[snapshot.CPU] > 0 || pod.Resources[snapshot.CPU].OwnLimit > 0
	if c.Throttling.Ratio != nil {
		w.throttledRatio = max(w.throttledRatio, *c.Throttling.Ratio)
	} else if hasCPULimit {
		w.throttlingIsUnknown = true
	}
	if c.Observed != nil {
		w.addObserved(c, minObserved)
	}
}

func (w *workloadContainer) addObserved(c snapshot.Container, minObserved time.Duration) {
	cpu, memory := &w.resources[snapshot.CPU], &w.resources[snapshot.Memory]
	memory.usage = max(memory.usage, float64(c.Observed.PeakBytes))

	// A replica is young until it has been observed for minObserved. Its percentile would show its start-up spike, so
	// it counts only while all replicas are young.
	observed := time.Duration(c.Observed.Seconds) * time.Second
	isYoung, othersAreYoung := observed < minObserved, w.observed < minObserved
	w.isObserved = true
	w.observed = max(w.observed, observed)
	if isYoung && !othersAreYoung {
		return
	}
	if !isYoung && othersAreYoung {
		// This is the first replica that is old enough. Forget the young ones.
		cpu.usage, w.meanCPU = 0, nil
	}
	p95 := float64(c.Observed.P95NanoCores) / 1e6
	if limit := float64(c.Limit[snapshot.CPU]); limit > 0 {
		// The server's estimate can be a little above the limit, but the real usage cannot.
		p95 = min(p95, limit)
	}
	cpu.usage = max(cpu.usage, p95)
	if c.Observed.MeanNanoCores != nil {
		mean := float64(*c.Observed.MeanNanoCores) / 1e6
		w.meanCPU = new(max(mean, ptr.Deref(w.meanCPU, 0)))
	}
}

// isUnderADay reports whether the container was observed for less than a day, so that its busiest hour may be missing.
func (w *workloadContainer) isUnderADay() bool { return w.isObserved && w.observed < 24*time.Hour }

// decide sets the suggestions, and finds the autoscalers that they would affect.
func (w *workloadContainer) decide(rule Rule, autoscalers []snapshot.Autoscaler) {
	for _, r := range snapshot.Resources() {
		amounts := &w.resources[r]
		amounts.suggestion = rule.suggest(w, r)
		if amounts.suggestion.amount > 0 {
			amounts.freed = new(amounts.requested - float64(w.replicas)*amounts.suggestion.amount)
		}
		for _, a := range autoscalers {
			if a.Concerns(w.Owner, w.container, r) {
				amounts.autoscalers = append(amounts.autoscalers, a)
			}
		}
	}
}

func (w *workloadContainer) notes(rule Rule) (notes []string) {
	add := func(note string) {
		if !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	if w.oomKilled {
		add(rule.noteFor(wasOOMKilled, w.observed))
	}
	for _, r := range snapshot.Resources() {
		amounts := w.resources[r]
		add(rule.noteFor(amounts.suggestion.caveat, w.observed))
		if amounts.limit > 0 && amounts.suggestion.amount > amounts.limit {
			add(fmt.Sprintf("raise the %s limit", r))
		}
		for _, a := range amounts.autoscalers {
			if a.Kind == "HPA" {
				add(fmt.Sprintf("an HPA scales on %s", r))
			} else {
				add("a VPA manages it")
			}
		}
	}
	if !w.isObserved {
		add(w.reason)
	}
	return notes
}

// Sizing has a row for each container and sidecar of each workload.
func Sizing() View {
	return View{Columns: func(r Request) []table.Column { return sizingColumns(r).definitions() }, Read: readSizing}
}

func readSizing(ctx context.Context, source Source, r Request) (*Result, error) {
	query := r.Query
	// The name in the request is a workload's, so it cannot select pods.
	query.Name = ""
	query.Sizing, query.Throttling = true, true
	byKey := map[containerKey]*workloadContainer{}
	reservesMore := false
	err := source.Pods(ctx, query, func(pod *snapshot.Pod) {
		if r.Name != "" && pod.Owner.Name != r.Name {
			return
		}
		for _, amounts := range pod.Resources {
			reservesMore = reservesMore || amounts.Reserved > amounts.Request
		}
		for _, c := range pod.Containers {
			if c.Type != snapshot.Regular && c.Type != snapshot.Sidecar {
				continue
			}
			key := containerKey{groupKey{pod.Namespace, pod.Owner}, c.Name}
			if byKey[key] == nil {
				byKey[key] = &workloadContainer{containerKey: key}
			}
			byKey[key].addReplica(pod, c, r.Rule.MinObserved)
		}
	})
	if err != nil {
		return nil, err
	}
	autoscalers := source.Autoscalers(ctx, r.Namespace)
	containers := slices.SortedFunc(maps.Values(byKey),
		func(a, b *workloadContainer) int { return a.compare(b.containerKey) })
	for _, w := range containers {
		w.decide(r.Rule, autoscalers[w.namespace])
	}
	result := sizingResult(r, containers)
	if reservesMore {
		result.Remarks = append(result.Remarks,
			"Some pods reserve more than their containers request, for example for an init container. "+
				"Those pods may free less than FREED shows.")
	}
	return result, nil
}

func sizingResult(r Request, containers []*workloadContainer) *Result {
	all := sizingColumns(r)
	result := &Result{Table: table.Table{Columns: all.definitions()}}
	total, withheld := &workloadContainer{}, 0
	for _, w := range containers {
		result.Rows = append(result.Rows, all.row(w, w.notes(r.Rule)...))
		if w.resources[snapshot.CPU].freed == nil || w.resources[snapshot.Memory].freed == nil {
			withheld++
		}
		for i, amounts := range w.resources {
			if amounts.freed != nil {
				total.resources[i].freed = new(ptr.Deref(total.resources[i].freed, 0) + *amounts.freed)
			}
		}
		if !w.isObserved {
			result.Reasons = append(result.Reasons, w.reason)
		}
	}
	note := ""
	if withheld > 0 {
		note = fmt.Sprintf("lacks %d of %d containers", withheld, len(containers))
	}
	result.Total = all.row(total, note)
	result.Remarks = sizingRemarks(containers)
	// The sort is stable, so rows that free the same CPU stay in the order of the memory that they free.
	for _, name := range []string{"memory-freed", "cpu-freed"} {
		result.Sort(slices.IndexFunc(result.Columns, func(c table.Column) bool { return c.Name == name }))
	}
	return result
}

const underADayMark = "*"

func sizingRemarks(containers []*workloadContainer) (remarks []string) {
	remarkIf := func(applies func(*workloadContainer) bool, remark string) {
		if slices.ContainsFunc(containers, applies) {
			remarks = append(remarks, remark)
		}
	}
	cpuCaveat := func(w *workloadContainer) caveat { return w.resources[snapshot.CPU].suggestion.caveat }
	remarkIf(func(w *workloadContainer) bool { return w.isUnderADay() && cpuCaveat(w) != tooShort },
		underADayMark+" Observed for under a day, so the suggestion may miss the busiest hours.")
	remarkIf(func(w *workloadContainer) bool { return cpuCaveat(w) == tooShort },
		"The observed time starts from zero for each new pod, and when the metrics server restarts.")
	remarkIf(func(w *workloadContainer) bool { return cpuCaveat(w) == mayBeThrottled },
		"\"may be throttled\": the container has a CPU limit and its throttling is not measured, so its CPU request "+
			"is not lowered. The server measures throttling with --enable-throttling. To get a lower request "+
			"without that, add --assume-not-throttled to this command.")
	return remarks
}

type sizingColumn = columnOf[workloadContainer]

func sizingColumns(r Request) columnsOf[workloadContainer] {
	observed := sizingColumn{
		table.Column{Name: "observed", Header: "OBSERVED", Unit: table.Seconds, Show: table.Useful},
		func(w *workloadContainer) table.Cell {
			if !w.isObserved {
				return table.Cell{}
			}
			return table.Number(w.observed.Seconds())
		},
	}
	replicas := sizingColumn{
		table.Column{Name: "pods", Header: "PODS", Unit: table.Count, Show: table.Useful},
		func(w *workloadContainer) table.Cell { return unlessZero(float64(w.replicas)) },
	}
	all := columnsOf[workloadContainer]{
		text("namespace", showNamespace(r), func(w *workloadContainer) string { return w.namespace }),
		text("name", table.Always, func(w *workloadContainer) string { return w.Name }),
		text("kind", table.Wide, func(w *workloadContainer) string { return w.Kind }),
		text("container", table.Always, func(w *workloadContainer) string { return w.container }),
		replicas, observed,
	}
	return slices.Concat(all, sizedColumns(snapshot.CPU), sizedColumns(snapshot.Memory), columnsOf[workloadContainer]{
		flag("under-a-day", (*workloadContainer).isUnderADay),
		flag("oom-killed", func(w *workloadContainer) bool { return w.oomKilled }),
		text("reason", table.Never, func(w *workloadContainer) string { return w.reason }),
	})
}

func sizedColumns(r snapshot.Resource) columnsOf[workloadContainer] {
	var all columnsOf[workloadContainer]
	add := func(name, header string, show table.Show, cell func(*workloadContainer) table.Cell) {
		all = append(all, sizingColumn{table.Column{
			Name: r.String() + "-" + name, Group: strings.ToUpper(r.String()), Header: header,
			Unit: unitOf(r), Show: show,
		}, cell})
	}
	add("request", "REQ", table.Primary, func(w *workloadContainer) table.Cell {
		return unlessZero(w.resources[r].request)
	})
	add("limit", "LIM", table.Useful, func(w *workloadContainer) table.Cell { return unlessZero(w.resources[r].limit) })
	usageName := "peak"
	if r == snapshot.CPU {
		usageName = "p95"
		add("mean", "MEAN", table.Extra, func(w *workloadContainer) table.Cell { return unlessNil(w.meanCPU) })
	}
	add(usageName, strings.ToUpper(usageName), table.Useful, func(w *workloadContainer) table.Cell {
		if !w.isObserved {
			return table.Cell{}
		}
		return table.Number(w.resources[r].usage)
	})
	add("suggested", "SUGGEST", table.Always, func(w *workloadContainer) table.Cell {
		amount := w.resources[r].suggestion.amount
		if amount > 0 && w.isUnderADay() {
			return table.Number(amount).Marked(underADayMark)
		}
		return unlessZero(amount)
	})
	add("freed", "FREED", table.Primary, func(w *workloadContainer) table.Cell {
		return unlessNil(w.resources[r].freed)
	})
	return append(all,
		text(r.String()+"-reason", table.Never, func(w *workloadContainer) string {
			return string(w.resources[r].suggestion.caveat)
		}),
		text(r.String()+"-autoscalers", table.Never, func(w *workloadContainer) string {
			var names []string
			for _, a := range w.resources[r].autoscalers {
				names = append(names, a.Kind+"/"+a.Name)
			}
			return strings.Join(names, " ")
		}))
}

func unlessNil(amount *float64) table.Cell {
	if amount == nil {
		return table.Cell{}
	}
	return table.Number(*amount)
}
