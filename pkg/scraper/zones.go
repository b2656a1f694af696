package scraper

import (
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/match"
)

// Self is what the server knows of where it runs.
type Self struct {
	// NodeName, if set, settles it.
	NodeName string
	// Hostname is the pod's name, or on the host's network, the node's. Namespace is empty outside a pod.
	Namespace, Hostname string
}

// locality is where a node is, seen from the server.
type locality uint8

const (
	unknownZone locality = iota
	sameZone
	otherZone
	localities
)

func (l locality) String() string { return [...]string{"unknown", "same", "other"}[l] }

// zones finds the server's zone from the nodes and pods that it is shown. Its user locks it.
type zones struct {
	Self
	own string
	// several is whether any node has had another zone than the first.
	first   string
	several bool
}

func (z *zones) seeNode(node *inventory.Node) {
	if node.Name == z.NodeName || z.NodeName == "" && z.Namespace != "" && match.IsSameHost(node.Name, z.Hostname) {
		z.own = node.Zone
	}
	if z.first == "" {
		z.first = node.Zone
	}
	z.several = z.several || node.Zone != "" && node.Zone != z.first
}

// findOwnPod is told of every pod that changes.
func (s *Scraper) findOwnPod(namespace, name string) {
	self := s.config.Self
	if name != self.Hostname || self.NodeName != "" || self.Namespace != "" && namespace != self.Namespace {
		return
	}
	for pod := range s.config.Inventory.Pods(inventory.PodQuery{Namespace: namespace, Name: name}) {
		s.mu.Lock()
		s.zones.NodeName = pod.Node.Value()
		s.mu.Unlock()
		s.follow(pod.Node.Value())
	}
}

// locate also reports whether traffic from the node may cross zones. A server that does not
// know its own zone, among several, must expect that of every node.
func (z *zones) locate(node *inventory.Node) (_ locality, crosses bool) {
	switch {
	case z.own == "" || node.Zone == "":
		return unknownZone, z.several && node.Zone != ""
	case z.own == node.Zone:
		return sameZone, false
	}
	return otherZone, true
}
