package world

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
	"github.com/metricsserver/metrics-server/test/harness/testbed"
)

const (
	// Lag allows for watches and requests on a busy machine.
	Lag = 10 * time.Second
	// SettleTime allows for two samples and two scrapes, and a late one.
	SettleTime = 2*samplePeriod + 2*testbed.Resolution + 5*time.Second

	// samplePeriod is the most between two samples of a cgroup.
	samplePeriod = 20 * time.Second
	// workingAge allows for a sample, the scrape of an oddity that gives no value, and the two that the next sample
	// can take to be seen.
	workingAge = samplePeriod + 3*testbed.Resolution + Lag
	// failingAge allows for the three resolutions that a value outlives the last response. workingAge has one of them.
	failingAge = workingAge + 2*testbed.Resolution
	frozenAge  = failingAge + 10*time.Minute
	// dateError is how far off the time of a sample without one can be. The server then knows the node's clock only
	// from the Date header, which is cut to whole seconds.
	dateError = time.Second
)

// Verdict is the judgement of one listed item.
type Verdict struct {
	Path string
	// Object is nil if there never was one with the item's labels.
	Object *Object
	// Served is the node's usage, or each container's by name. Truth is the same as it is now.
	Served, Truth []simkubelet.Usage
	Timestamp     time.Time
	Window        time.Duration
	// Wrong says why the item was not true in the time that it can cover.
	Wrong error
	// SteadyErrors are the relative errors of CPU under a constant load.
	SteadyErrors []float64
}

// Judge compares each item of a listing with the record.
func (w *World) Judge(l *Listing) []Verdict {
	verdicts := make([]Verdict, 0, len(l.nodes.Items)+len(l.pods.Items))
	for i := range l.nodes.Items {
		verdicts = append(verdicts, w.judgeNode(&l.nodes.Items[i], l.Asked))
	}
	for i := range l.pods.Items {
		verdicts = append(verdicts, w.judgePod(&l.pods.Items[i], l.Asked))
	}
	return verdicts
}

func (w *World) judgeNode(item *v1beta1.NodeMetrics, asked time.Time) Verdict {
	v := Verdict{
		Path: nodePath(item.Name), Served: []simkubelet.Usage{usageOf(item.Usage)}, Timestamp: item.Timestamp.Time,
		Window: item.Window.Duration,
	}
	n := w.allNodes[item.Labels[serialLabel]]
	if n == nil || n.Path != v.Path {
		v.Wrong = fmt.Errorf("it never had the labels %v", item.Labels)
		return v
	}
	v.Object, v.Truth = &n.Object, []simkubelet.Usage{n.Kubelet.Usage()}
	v.judge(asked, func(from, until time.Time) error { return v.explain(n.usage, v.Served[0], from, until) })
	return v
}

func (w *World) judgePod(item *v1beta1.PodMetrics, asked time.Time) Verdict {
	v := Verdict{Path: podPath(item.Name), Timestamp: item.Timestamp.Time, Window: item.Window.Duration}
	slices.SortFunc(item.Containers, func(a, b v1beta1.ContainerMetrics) int { return strings.Compare(a.Name, b.Name) })
	var names []string
	for _, c := range item.Containers {
		names, v.Served = append(names, c.Name), append(v.Served, usageOf(c.Usage))
	}
	p := w.allPods[item.Labels[serialLabel]]
	if p == nil || p.Path != v.Path || item.UID != "" && string(item.UID) != p.truth.UID {
		v.Wrong = fmt.Errorf("it never had the UID %q and the labels %v", item.UID, item.Labels)
		return v
	}
	v.Object, v.Truth = &p.Object, []simkubelet.Usage{p.truth.Containers[0].Usage, p.truth.Containers[1].Usage}
	if want := testbed.ContainerNames(); !slices.Equal(names, want[:]) {
		v.Wrong = fmt.Errorf("its containers are %v", names)
		return v
	}
	v.judge(asked, func(from, _ time.Time) (err error) {
		for i, name := range names {
			// A pod has one timestamp, and its containers are sampled at different times.
			if wrong := v.explain(p.usage[i], v.Served[i], from.Add(-workingAge), time.Now()); wrong != nil {
				err = errors.Join(err, fmt.Errorf("container %s: %w", name, wrong))
			}
		}
		return err
	})
	return v
}

func usageOf(list corev1.ResourceList) simkubelet.Usage {
	return simkubelet.Usage{CPU: list.Cpu().AsApproximateFloat64(), Memory: uint64(list.Memory().Value())}
}

// judge checks the item's age, and has explain check its usage over the time that it can depend on.
func (v *Verdict) judge(asked time.Time, explain func(from, until time.Time) error) {
	n := v.Object.Node
	hadNoTimes := n.timeless.heldSince(asked.Add(-failingAge))
	var clockError time.Duration
	if hadNoTimes {
		clockError = dateError
	}
	at := func(sampled time.Time) error {
		v.SteadyErrors = nil
		from, err := v.Object.covered(sampled, v.Window, asked)
		if sampled.After(time.Now().Add(clockError)) {
			err = errors.Join(err, fmt.Errorf("its time is %s in the future", time.Until(sampled)))
		}
		// The API cuts a timestamp to whole seconds.
		until := sampled.Add(time.Second + clockError)
		return errors.Join(err, explain(from, until))
	}
	v.Wrong = at(v.Timestamp.Add(-n.Kubelet.ClockSkew()))
	// A sample without a time may be stamped by either clock.
	if v.Wrong != nil && hadNoTimes && at(v.Timestamp) == nil {
		v.Wrong = nil
	}
	if gone := v.Object.Gone; !gone.IsZero() && asked.Sub(gone) > Lag {
		v.Wrong = errors.Join(v.Wrong, fmt.Errorf("it was deleted %s ago", asked.Sub(gone).Round(time.Second)))
	}
}

func (v *Verdict) explain(h history, served simkubelet.Usage, from, until time.Time) error {
	relativeError, err := h.explain(served.CPU, int64(served.Memory), from, until)
	if err == nil && !math.IsNaN(relativeError) {
		v.SteadyErrors = append(v.SteadyErrors, relativeError)
	}
	return err
}

func (s span) heldSince(t time.Time) bool { return !s.from.IsZero() && s.overlaps(t, time.Now()) }

// covered checks a value's age and returns the earliest moment that it can
// depend on. The answer was asked for at asked.
func (o *Object) covered(sampled time.Time, window time.Duration, asked time.Time) (time.Time, error) {
	n, limit := o.Node, failingAge
	switch {
	case n.frozen.heldSince(asked.Add(-failingAge)):
		limit = frozenAge
	case n.Kubelet.Fault() == simkubelet.SummarySlow:
		// Two timeouts and a slow response can come before the change of source.
		limit = workingAge + testbed.Resolution + samplePeriod
	case o.spared() && asked.Sub(n.Disturbed) > SettleTime:
		limit = workingAge
	}
	if age := asked.Sub(sampled); age > limit || window <= 0 {
		return sampled, fmt.Errorf("it is %s old (at most %s), with a window of %s",
			age.Round(time.Second), limit, window)
	}
	// The kubelet's own rate can begin one sample before the window.
	from := sampled.Add(-window - samplePeriod - time.Second)
	if thawed := n.frozen.from.Add(-2 * samplePeriod); n.frozen.heldSince(from) && thawed.Before(from) {
		from = thawed
	}
	return from, nil
}

// State describes an object and its kubelet, for a message.
func (o *Object) State() string {
	n, k := o.Node, o.Node.Kubelet
	return fmt.Sprintf("started %s ago on %s (%s, zone %s): fault %q after %q, disturbed %s ago, clock skew %s, "+
		"%d requests for /metrics/resource",
		time.Since(o.Restarted).Round(time.Second), k.Name(), k.OperatingSystem(), n.Zone, k.Fault(), n.Previous,
		time.Since(n.Disturbed).Round(time.Second), k.ClockSkew(), k.Requests(simkubelet.Resource))
}
