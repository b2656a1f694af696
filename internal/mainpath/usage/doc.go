// Package usage decides which nodes and pods are served, and with which values. Start reading at [Join.Pods].
//
// The [Join] combines two things: the inventory, which knows what nodes and pods exist, and storage, which has the
// values from the kubelets. It does so for each request, so a change to a pod shows at once, and not only after the
// next scrape. It computes no rates.
//
// An [Item] is the metrics of one node or pod. An [Absence] is the reason why a node or pod has none. A [Query] selects
// nodes or pods, and a [Source] yields an item or an absence for each of them. An instance is one run of a container,
// from a start to the next restart.
//
// The rules for a pod are:
//
//  1. Its values come only from the node that it is bound to, and only under its own UID.
//  2. It is served only if every running container has a value. A part of a pod would mislead the HPA.
//  3. A value from before a container's restart is not served.
package usage
