package inventory

import (
	"iter"
	"slices"
	"unique"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// These limit the work that a search does while it holds the lock, whatever its selector.
const (
	batchSize       = 256
	maxIndexLookUps = 32
)

// PodQuery selects pods. Its zero value selects all.
type PodQuery struct {
	Namespace, Name, Node string
	Labels                labels.Selector
	// After leaves out everything up to and including this position.
	After Position
	// Done, once closed, ends the search early. The caller must then discard what it got.
	Done <-chan struct{}
}

// Cancelled reports whether Done is closed.
func (q *PodQuery) Cancelled() bool {
	select {
	case <-q.Done:
		return true
	default:
		return false
	}
}

// Pods yields the selected pods in order, each once. No lock is held while a pod is
// matched or yielded, so a pod that changes meanwhile may come in either state.
func (inv *Inventory) Pods(query PodQuery) iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		search := podSearch{PodQuery: query, indexed: indexedPairs(query.Labels)}
		for more := true; more && !search.Cancelled(); {
			more = inv.nextBatch(&search)
			for _, pod := range search.batch[:search.found] {
				if search.matches(pod) && !yield(pod) {
					return
				}
			}
		}
	}
}

// indexedPairs returns the index keys for each requirement of the form "a=b" or "a in (b,c)". A pod meets the
// requirement if it has any one of those keys.
func indexedPairs(selector labels.Selector) (indexed [][]string) {
	if selector == nil {
		return nil
	}
	requirements, _ := selector.Requirements()
	left := maxIndexLookUps
	for i := range requirements {
		required := &requirements[i]
		if op := required.Operator(); op != selection.Equals && op != selection.DoubleEquals && op != selection.In {
			continue
		}
		pairs := required.ValuesUnsorted()
		if len(pairs) <= left {
			for j, value := range pairs {
				pairs[j] = string(appendPair(nil, required.Key(), value))
			}
			indexed = append(indexed, pairs)
			left -= len(pairs)
		}
	}
	return indexed
}

type podSearch struct {
	PodQuery
	indexed [][]string
	batch   [batchSize]*Pod
	found   int
	// Pods that follow each other often have the same labels, so the last result of the selector is kept.
	lastLabels Labels
	lastMatch  bool
}

// nextBatch copies the next candidates of one node or namespace, and moves After past them.
func (inv *Inventory) nextBatch(s *podSearch) (more bool) {
	inv.podsMu.RLock()
	defer inv.podsMu.RUnlock()
	if s.Node != "" {
		return s.take(inv.pods.byNode[unique.Make(s.Node)])
	}
	next, _ := inv.pods.findNamespace(max(s.Namespace, s.After.Namespace))
	if next == len(inv.pods.namespaces) || s.Namespace != "" && inv.pods.namespaces[next].name != s.Namespace {
		return s.take(nil)
	}
	ns := inv.pods.namespaces[next]
	if s.take(s.candidates(ns)) {
		return true
	}
	// This position comes after every pod of the namespace, and before the next namespace.
	s.After = Position{Namespace: ns.name + "\x00"}
	return s.Namespace == ""
}

// take fills the batch with the candidates that come next, and reports whether any are left.
func (s *podSearch) take(candidates podList) (more bool) {
	rest := candidates.after(s.After)
	s.found = copy(s.batch[:], rest)
	if s.found > 0 {
		s.After = s.batch[s.found-1].Position()
	}
	return s.found < len(rest)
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
	for _, pairs := range s.indexed {
		lists, total := make([]podList, 0, 4), 0
		for _, pair := range pairs {
			lists = append(lists, ns.byLabel[pair])
			total += len(ns.byLabel[pair])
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

func (s *podSearch) matches(pod *Pod) bool {
	if s.Namespace != "" && pod.Namespace.Value() != s.Namespace || s.Name != "" && pod.Name != s.Name {
		return false
	}
	if s.Labels != nil && pod.Labels != s.lastLabels {
		s.lastLabels, s.lastMatch = pod.Labels, s.Labels.Matches(pod.Labels)
	}
	return s.Labels == nil || s.lastMatch
}

// BoundTo returns a function that reports whether a pod is bound to the node. The node's pods are looked up only at its
// first call. Until the inventory is synced, it reports true for every pod.
func (inv *Inventory) BoundTo(node string) func(pod sample.Hash) bool {
	var bound map[sample.Hash]bool
	return func(key sample.Hash) bool {
		if !inv.Synced() {
			return true
		}
		if bound == nil {
			bound = map[sample.Hash]bool{}
			for pod := range inv.Pods(PodQuery{Node: node}) {
				bound[pod.Key] = true
			}
		}
		return bound[key]
	}
}
