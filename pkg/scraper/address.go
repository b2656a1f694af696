package scraper

import (
	"slices"

	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/kubelet"
)

// maxAddresses bounds the connections that one node can make us attempt.
const maxAddresses = 16

func (s *Scraper) addressesOf(node *inventory.Node) (addresses []kubelet.Address) {
	port := s.config.Port
	if s.config.UseNodeStatusPort && node.Port != 0 {
		port = node.Port
	}
	for _, wanted := range s.config.AddressTypes {
		for _, listed := range node.Addresses {
			address := kubelet.Address{Host: listed.Address, Port: port}
			if listed.Type == wanted && address.Host != "" && len(addresses) < maxAddresses &&
				!slices.Contains(addresses, address) {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}

// withFirst moves an address to the front, if it is among them.
func withFirst(addresses []kubelet.Address, first kubelet.Address) []kubelet.Address {
	if i := slices.Index(addresses, first); i > 0 {
		return slices.Concat(addresses[i:i+1], addresses[:i], addresses[i+1:])
	}
	return addresses
}

// addressesAfter returns the addresses that follow the one at which a connection was made. If none was made, all have
// been tried.
func addressesAfter(addresses []kubelet.Address, connected kubelet.Address) []kubelet.Address {
	if i := slices.Index(addresses, connected); i >= 0 {
		return addresses[i+1:]
	}
	return nil
}

// knownAddresses returns where a node's kubelet may listen, beginning with where it was last reached.
func (s *Scraper) knownAddresses(node string) []kubelet.Address {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.targets[node]; t != nil {
		return withFirst(t.addresses, t.reachedAt)
	}
	return nil
}
