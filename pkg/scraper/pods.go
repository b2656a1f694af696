package scraper

import (
	"iter"
	"slices"
	"strings"

	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/sample"
)

// This file holds a response against the pods that are bound to its node.

func (f *fetch) pods() iter.Seq[*inventory.Pod] {
	return f.config.Inventory.Pods(inventory.PodQuery{Node: f.target.name})
}

// boundPods returns a test for the node's pods that costs nothing until it is used.
// Until the pods are listed, any pod may be one of them.
func (f *fetch) boundPods() func(sample.Hash) bool {
	var bound map[sample.Hash]bool
	return func(key sample.Hash) bool {
		if !f.config.Inventory.Synced() {
			return true
		}
		if bound == nil {
			bound = map[sample.Hash]bool{}
			for pod := range f.pods() {
				bound[pod.Key] = true
			}
		}
		return bound[key]
	}
}

// startedAt returns when a container started by its pod's status, or zero.
func (f *fetch) startedAt(key sample.Key) sample.Time {
	for pod := range f.pods() {
		if pod.Key != key.Pod || key.UID != 0 && !pod.HasUID(key.UID) {
			continue
		}
		if i := slices.IndexFunc(pod.Running, func(c inventory.Container) bool { return c.Key == key.Container }); i >= 0 {
			return pod.Running[i].Started
		}
	}
	return 0
}

// lacksAllPods reports whether pods have run on the node for long enough to have
// been sampled, and no sample that counts is of any pod of the node.
func (f *fetch) lacksAllPods(r *response, counts func(*sample.Sample) bool) bool {
	expected, settled := false, sample.Now().Add(-sample.Period)
	for pod := range f.pods() {
		for i := range r.report.Samples {
			if s := &r.report.Samples[i]; s.Key.Pod == pod.Key && counts(s) {
				return false
			}
		}
		expected = expected || len(pod.Running) > 0 && pod.Running[0].Seen < settled
	}
	return expected
}

// coverage is the set of what a response has in full.
type coverage uint8

const (
	theNode coverage = 1 << iota
	// thePods is any container of the node's pods, or that it has none.
	thePods
	everything = theNode | thePods
)

func (f *fetch) coverageOf(r *response) (has coverage) {
	completeOf := func(kind sample.Kind) func(sample.Sample) bool {
		return func(s sample.Sample) bool { return s.Kind == kind && s.Complete() }
	}
	if slices.ContainsFunc(r.report.Samples, completeOf(sample.Node)) {
		has = theNode
	}
	onlyEmptyPods := r.report.ListsPods && !slices.ContainsFunc(r.report.Samples, completeOf(sample.Container))
	if !onlyEmptyPods && !f.lacksAllPods(r, (*sample.Sample).Complete) {
		has |= thePods
	}
	return has
}

// isFromOtherNode goes by the name in a Summary, and by the pods in /metrics/resource.
// Some providers give a host name or a constant, so a pod's UID outweighs a name
// that no node has.
func (f *fetch) isFromOtherNode(r *response) bool {
	if r.source == SourceResource {
		return r.report.ListsPods && f.lacksAllPods(r, func(*sample.Sample) bool { return true })
	}
	switch named := r.report.OtherNode; {
	case named == "":
		return false
	case f.config.Inventory.Node(named) != nil:
		return true
	case isSameHost(named, f.target.name):
		return false
	}
	for pod := range f.pods() {
		if slices.ContainsFunc(r.report.Samples, func(s sample.Sample) bool { return s.Key.Pod == pod.Key && pod.HasUID(s.Key.UID) }) {
			return false
		}
	}
	return true
}

// isSameHost allows for case, and for a domain that only one of the names has.
func isSameHost(a, b string) bool {
	hostOfA, _, _ := strings.Cut(a, ".")
	hostOfB, _, _ := strings.Cut(b, ".")
	return strings.EqualFold(a, b) || strings.EqualFold(hostOfA, b) || strings.EqualFold(a, hostOfB)
}
