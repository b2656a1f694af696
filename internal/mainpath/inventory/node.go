package inventory

import (
	"reflect"
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// ResourcePathAnnotation names another path for a node's /metrics/resource.
const ResourcePathAnnotation = "metrics.k8s.io/resource-metrics-path"

// Node is the record of a node.
type Node struct {
	Name   string
	Labels Labels
	// Selected is whether the node is within the node selector.
	Selected  bool
	Addresses []corev1.NodeAddress
	// Port is the kubelet's port as the node's status gives it, or zero.
	Port int
	// ResourcePath, if set, is where the node serves /metrics/resource instead.
	ResourcePath string
	// Zone is empty if the node has no such label.
	Zone string
	// Ready is whether the condition Ready is True.
	Ready   bool
	Machine sample.Machine

	// Resources has the node's allocatable resources, in the field Requests.
	Resources unique.Handle[Resources]
}

// nodeRecord makes the record of a node. Every field that it reads must be in nodeMask.
func (inv *Inventory) nodeRecord(node *corev1.Node) *Node {
	info := &node.Status.NodeInfo
	labels := LabelsOf(node.Labels)
	return &Node{
		Name:         node.Name,
		Labels:       labels,
		Selected:     inv.options.NodeSelector.Matches(labels),
		Addresses:    slices.Clone(node.Status.Addresses),
		Port:         int(node.Status.DaemonEndpoints.KubeletEndpoint.Port),
		ResourcePath: node.Annotations[ResourcePathAnnotation],
		Zone:         labels.Get(corev1.LabelTopologyZone),
		Ready: slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}),
		Machine: sample.Machine{
			Memory:  node.Status.Capacity.Memory().Value(),
			Cores:   node.Status.Capacity.Cpu().Value(),
			Boot:    sample.HashOf(info.BootID),
			Windows: info.OperatingSystem == "windows" || node.Labels[corev1.LabelOSStable] == "windows",
			HasSwap: info.Swap != nil && info.Swap.Capacity != nil && *info.Swap.Capacity > 0,
		},
		Resources: unique.Make(Resources{Requests: Amounts{
			amountOf(*node.Status.Allocatable.Cpu(), corev1.ResourceCPU),
			amountOf(*node.Status.Allocatable.Memory(), corev1.ResourceMemory),
		}}),
	}
}

func (inv *Inventory) findNode(name string) (int, bool) {
	return slices.BinarySearchFunc(inv.nodes, name,
		func(n *Node, name string) int { return strings.Compare(n.Name, name) })
}

// Node returns the named node, or nil.
func (inv *Inventory) Node(name string) *Node {
	inv.nodesMu.RLock()
	defer inv.nodesMu.RUnlock()
	if i, found := inv.findNode(name); found {
		return inv.nodes[i]
	}
	return nil
}

// Nodes returns all nodes, selected or not, sorted by name.
func (inv *Inventory) Nodes() []*Node {
	inv.nodesMu.RLock()
	defer inv.nodesMu.RUnlock()
	return slices.Clone(inv.nodes)
}

// SetNode adds or updates a node. The watch calls it for each such event.
func (inv *Inventory) SetNode(node *corev1.Node) { inv.putNode(inv.nodeRecord(node)) }

func (inv *Inventory) putNode(node *Node) {
	inv.nodesMu.Lock()
	i, found := inv.findNode(node.Name)
	changed := !found || !reflect.DeepEqual(inv.nodes[i], node)
	if !found {
		inv.nodes = slices.Insert(inv.nodes, i, node)
	} else if changed {
		inv.nodes[i] = node
	}
	inv.nodesMu.Unlock()
	if changed {
		inv.announceNode(node.Name)
	}
}

// DeleteNode removes a node, if it is known.
func (inv *Inventory) DeleteNode(name string) {
	inv.nodesMu.Lock()
	if i, found := inv.findNode(name); found {
		inv.nodes = slices.Delete(inv.nodes, i, i+1)
	}
	inv.nodesMu.Unlock()
	inv.announceNode(name)
}

func (inv *Inventory) announceNode(name string) {
	for _, listener := range inv.nodeListeners {
		listener(name)
	}
}

// ReplaceNodes replaces all nodes with those of a list. If the list fails, nothing changes.
func (inv *Inventory) ReplaceNodes(list Lister[corev1.Node]) error {
	var nodes []*Node
	err := list(func(node *corev1.Node) { nodes = append(nodes, inv.nodeRecord(node)) })
	if err != nil {
		return err
	}
	listed := make(map[string]bool, len(nodes))
	for _, node := range nodes {
		listed[node.Name] = true
		inv.putNode(node)
	}
	for _, node := range inv.Nodes() {
		if !listed[node.Name] {
			inv.DeleteNode(node.Name)
		}
	}
	inv.nodesSynced.Store(true)
	return nil
}
