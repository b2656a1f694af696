package inventory

import (
	"iter"
	"slices"
	"unique"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// batchSize bounds how many pods a reader takes each time it holds the lock.
const batchSize = 256

// PodQuery selects pods. Its zero value selects all.
type PodQuery struct {
	Namespace, Name, Node string
	Labels                labels.Selector
	// After leaves out everything up to and including this position.
	After Position
}

// Pods yields the selected pods in order, each once. No lock is held while the
// caller has a pod, so a pod that changes meanwhile may come in either state.
func (inv *Inventory) Pods(query PodQuery) iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		search := podSearch{PodQuery: query}
		for {
			inv.nextBatch(&search)
			for _, pod := range search.batch[:search.found] {
				if !yield(pod) {
					return
				}
			}
			if search.found < batchSize {
				return
			}
			search.After = search.batch[batchSize-1].Position()
		}
	}
}

func (inv *Inventory) nextBatch(search *podSearch) {
	inv.podsMu.RLock()
	defer inv.podsMu.RUnlock()
	search.nextBatch(&inv.pods)
}

type podSearch struct {
	PodQuery
	batch [batchSize]*Pod
	found int
	// Neighbours mostly share their labels, so the last verdict is kept.
	lastLabels Labels
	lastMatch  bool
}

func (s *podSearch) nextBatch(x *podIndex) {
	s.found = 0
	if s.Node != "" {
		s.collect(x.byNode[unique.Make(s.Node)])
		return
	}
	first, _ := x.findNamespace(max(s.Namespace, s.After.Namespace))
	for _, ns := range x.namespaces[first:] {
		if s.found == batchSize || s.Namespace != "" && ns.name != s.Namespace {
			return
		}
		s.collect(s.candidates(ns))
	}
}

// candidates returns the shortest list that holds all of a namespace's matches.
func (s *podSearch) candidates(ns *namespace) podList {
	if s.Name != "" {
		if i, found := ns.pods.find(Position{ns.name, s.Name}); found {
			return ns.pods[i : i+1]
		}
		return nil
	}
	shortest := ns.pods
	if s.Labels == nil {
		return shortest
	}
	requirements, _ := s.Labels.Requirements()
	var pair [128]byte
	for i := range requirements {
		required := &requirements[i]
		if op := required.Operator(); op != selection.Equals && op != selection.DoubleEquals && op != selection.In {
			continue
		}
		lists, total := make([]podList, 0, 4), 0
		for _, value := range required.ValuesUnsorted() {
			list := ns.byLabel[string(appendPair(pair[:0], required.Key(), value))]
			lists, total = append(lists, list), total+len(list)
		}
		switch {
		case total >= len(shortest):
		case len(lists) == 1:
			shortest = lists[0]
		case total <= batchSize:
			// A longer union would be sorted again for every batch.
			union := slices.Concat(lists...)
			slices.SortFunc(union, func(a, b *Pod) int { return a.Position().Compare(b.Position()) })
			shortest = slices.Compact(union)
		}
	}
	return shortest
}

func (s *podSearch) collect(candidates podList) {
	for _, pod := range candidates.after(s.After) {
		if s.found == batchSize {
			return
		}
		if s.matches(pod) {
			s.batch[s.found] = pod
			s.found++
		}
	}
}

func (s *podSearch) matches(pod *Pod) bool {
	if s.Namespace != "" && pod.Namespace.Value() != s.Namespace || s.Name != "" && pod.Name != s.Name {
		return false
	}
	if s.Labels != nil && pod.Labels != s.lastLabels {
		s.lastLabels, s.lastMatch = pod.Labels, s.Labels.Matches(pod.Labels)
	}
	return s.Labels == nil || s.lastMatch
}
