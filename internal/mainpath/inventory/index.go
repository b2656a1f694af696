package inventory

import (
	"slices"
	"strings"
)

// podList is sorted by Position.
type podList []*Pod

func (l podList) find(at Position) (int, bool) {
	// The first list arrives in order, so try the end first.
	if len(l) == 0 || l[len(l)-1].Position().Compare(at) < 0 {
		return len(l), false
	}
	return slices.BinarySearchFunc(l, at, func(p *Pod, at Position) int { return p.Position().Compare(at) })
}

// after returns the pods that come after a position.
func (l podList) after(at Position) podList {
	i, found := l.find(at)
	if found {
		i++
	}
	return l[i:]
}

func (l podList) with(pod *Pod) podList {
	i, found := l.find(pod.Position())
	if found {
		l[i] = pod
		return l
	}
	return slices.Insert(l, i, pod)
}

func (l podList) without(pod *Pod) podList {
	if i, found := l.find(pod.Position()); found {
		return slices.Delete(l, i, i+1)
	}
	return l
}

func removeFromList[Key comparable](lists map[Key]podList, key Key, pod *Pod) {
	if rest := lists[key].without(pod); len(rest) > 0 {
		lists[key] = rest
	} else {
		delete(lists, key)
	}
}

// namespace holds the pods of one namespace. It is removed with its last pod.
type namespace struct {
	name string
	pods podList
	// byLabel has the pods with each label. The key is the label's name and value, as appendPair writes them.
	byLabel map[string]podList
}

// podIndex finds pods by name, label and node. The caller holds the lock.
type podIndex struct {
	// namespaces is sorted by name.
	namespaces []*namespace
	byNode     map[Name]podList
}

func (x *podIndex) findNamespace(name string) (int, bool) {
	return slices.BinarySearchFunc(x.namespaces, name,
		func(n *namespace, name string) int { return strings.Compare(n.name, name) })
}

func (x *podIndex) get(at Position) *Pod {
	if n, found := x.findNamespace(at.Namespace); found {
		pods := x.namespaces[n].pods
		if i, found := pods.find(at); found {
			return pods[i]
		}
	}
	return nil
}

// put adds a pod in place of old, which may be nil.
func (x *podIndex) put(old, pod *Pod) {
	if old != nil && (old.Labels != pod.Labels || old.Node != pod.Node) {
		x.remove(old)
	}
	n, found := x.findNamespace(pod.Namespace.Value())
	if !found {
		x.namespaces = slices.Insert(x.namespaces, n,
			&namespace{name: pod.Namespace.Value(), byLabel: map[string]podList{}})
	}
	ns := x.namespaces[n]
	ns.pods = ns.pods.with(pod)
	for pair := range pod.Labels.pairs() {
		ns.byLabel[pair] = ns.byLabel[pair].with(pod)
	}
	x.byNode[pod.Node] = x.byNode[pod.Node].with(pod)
}

func (x *podIndex) remove(pod *Pod) {
	n, _ := x.findNamespace(pod.Namespace.Value())
	ns := x.namespaces[n]
	for pair := range pod.Labels.pairs() {
		removeFromList(ns.byLabel, pair, pod)
	}
	ns.pods = ns.pods.without(pod)
	if len(ns.pods) == 0 {
		x.namespaces = slices.Delete(x.namespaces, n, n+1)
	}
	removeFromList(x.byNode, pod.Node, pod)
}
