package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/metricsserver/metrics-server/test/bench/testbed"
	"github.com/metricsserver/metrics-server/test/simkubelet"
)

const (
	// samplePeriod is the most between two samples of a cgroup.
	samplePeriod = 20 * time.Second
	// lag allows for watches and requests on a busy machine.
	lag = 10 * time.Second
	// workingAge allows for a sample, a scrape, and one that came too soon to move the window.
	workingAge = samplePeriod + 2*testbed.Resolution + lag
	// failingAge allows for the three resolutions that values outlive failing scrapes.
	failingAge = samplePeriod + 4*testbed.Resolution + lag
	frozenAge  = failingAge + 10*time.Minute
	// settleTime allows for two samples and two scrapes, and a late one.
	settleTime = 2*samplePeriod + 2*testbed.Resolution + 5*time.Second
)

// working reports whether the kubelet has given usable responses for settleTime.
func (n *node) working(now time.Time) bool {
	fault := n.kubelet.Fault()
	harmless := slices.Contains([]simkubelet.Fault{
		simkubelet.Healthy, simkubelet.SummaryForbidden, simkubelet.SummaryMissing, simkubelet.FullSummaryFails,
	}, fault)
	// Only a Summary tells which start time belongs to which instance.
	harmless = harmless || fault == simkubelet.DuplicateInstances && n.kubelet.Requests(simkubelet.Resource) == 0
	return harmless && now.Sub(n.disturbed) > settleTime
}

// covered checks a value's age and returns the earliest moment that it can
// depend on. The answer was asked for at asked.
func (n *node) covered(timestamp time.Time, window time.Duration, asked time.Time) (time.Time, error) {
	sampled := timestamp.Add(-n.kubelet.ClockSkew())
	wasFrozen := func(since time.Time) bool { return !n.frozen.from.IsZero() && n.frozen.overlaps(since, time.Now()) }
	limit := failingAge
	if wasFrozen(asked.Add(-failingAge)) {
		limit = frozenAge
	} else if n.working(asked) {
		limit = workingAge
	}
	if age := asked.Sub(sampled); age > limit || sampled.After(time.Now()) || window <= 0 {
		return sampled, fmt.Errorf("it is %s old (at most %s), with a window of %s", age.Round(time.Second), limit, window)
	}
	// The kubelet's own rate can begin one sample before the window.
	from := sampled.Add(-window - samplePeriod - time.Second)
	if thawed := n.frozen.from.Add(-2 * samplePeriod); wasFrozen(from) && thawed.Before(from) {
		from = thawed
	}
	return from, nil
}

func (l *life) existed(asked time.Time) error {
	if !l.gone.IsZero() && asked.Sub(l.gone) > lag {
		return fmt.Errorf("it was deleted %s ago", asked.Sub(l.gone).Round(time.Second))
	}
	return nil
}

func (j *judge) judgeUsage(h history, usage corev1.ResourceList, from, until time.Time) error {
	relativeError, err := h.explain(usage.Cpu().AsApproximateFloat64(), usage.Memory().Value(), from, until)
	j.values++
	if err == nil && !math.IsNaN(relativeError) {
		j.steadyErrors = append(j.steadyErrors, relativeError)
	}
	return err
}

func (j *judge) judgeNode(served *v1beta1.NodeMetrics, asked time.Time) error {
	n := j.world.allNodes[served.Labels[serialLabel]]
	if n == nil || n.kubelet.Name() != served.Name {
		return fmt.Errorf("it never had the labels %v", served.Labels)
	}
	from, err := n.covered(served.Timestamp.Time, served.Window.Duration, asked)
	until := served.Timestamp.Add(time.Second - n.kubelet.ClockSkew())
	return n.describe(errors.Join(err, n.existed(asked), j.judgeUsage(n.usage, served.Usage, from, until)))
}

func (j *judge) judgePod(served *v1beta1.PodMetrics, asked time.Time) error {
	p := j.world.allPods[served.Labels[serialLabel]]
	if p == nil || p.truth.Name != served.Name || served.UID != "" && string(served.UID) != p.truth.UID {
		return fmt.Errorf("it never had the UID %q and the labels %v", served.UID, served.Labels)
	}
	slices.SortFunc(served.Containers, func(a, b v1beta1.ContainerMetrics) int { return strings.Compare(a.Name, b.Name) })
	var names []string
	for _, c := range served.Containers {
		names = append(names, c.Name)
	}
	if want := testbed.ContainerNames(); !slices.Equal(names, want[:]) {
		return p.node.describe(fmt.Errorf("its containers are %v", names))
	}
	from, err := p.node.covered(served.Timestamp.Time, served.Window.Duration, asked)
	err = errors.Join(err, p.existed(asked))
	for i, c := range served.Containers {
		// A pod has one timestamp, and its containers are sampled at different times.
		if wrong := j.judgeUsage(p.usage[i], c.Usage, from.Add(-workingAge), time.Now()); wrong != nil {
			err = errors.Join(err, fmt.Errorf("container %s: %w", c.Name, wrong))
		}
	}
	return p.node.describe(err)
}

// describe adds the kubelet's state to an error, which may be nil.
func (n *node) describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w (%s: fault %q, disturbed %s ago, clock skew %s, %d requests for /metrics/resource)", err, n.kubelet.Name(),
		n.kubelet.Fault(), time.Since(n.disturbed).Round(time.Second), n.kubelet.ClockSkew(), n.kubelet.Requests(simkubelet.Resource))
}
