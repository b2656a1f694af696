package scraper

import (
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/kubelet"
	"github.com/metricsserver/metrics-server/internal/reason"
)

const (
	// maxAddresses bounds the connections that one node can make us attempt.
	maxAddresses = 16
	// searchInterval bounds the handshakes that a misconfigured cluster costs.
	searchInterval = time.Minute
)

func (s *Scraper) addressesOf(node *inventory.Node) (addresses []kubelet.Address) {
	port := s.config.Port
	if s.config.UseNodeStatusPort && node.Port != 0 {
		port = node.Port
	}
	for _, wanted := range s.config.AddressTypes {
		for _, listed := range node.Addresses {
			address := kubelet.Address{Host: listed.Address, Port: port}
			if listed.Type == wanted && address.Host != "" && len(addresses) < maxAddresses && !slices.Contains(addresses, address) {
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

// fromRightAddress tries the node's other addresses if something else answers at
// this one. Unless certificates are verified, only the response shows that.
func (f *fetch) fromRightAddress() (*response, error) {
	t := f.target
	r, err := f.fromSource(&t.fallback)
	if len(f.job.addresses) < 2 || f.job.start.Before(t.nextSearch) || !f.isFromStranger(r, err) {
		return r, err
	}
	t.nextSearch = f.job.start.Add(searchInterval)
	first, firstClock, firstOutcome := t.address, t.clock, f.outcome
	for _, address := range f.job.addresses {
		if address == first {
			continue
		}
		t.address, t.clock, f.fullFailure, f.summaryFailure = address, clockWatch{}, "", ""
		var afresh fallback
		other, otherErr := f.fromSource(&afresh)
		if otherErr == nil && t.address != first && !f.isFromStranger(other, nil) {
			f.release(r)
			t.fallback, other.report.OtherMachine = afresh, true
			return other, nil
		}
		f.release(other)
	}
	t.address, t.clock, f.outcome = first, firstClock, firstOutcome
	return r, err
}

func (f *fetch) isFromStranger(r *response, err error) bool {
	if err == nil {
		return f.isFromOtherNode(r)
	}
	// A kubelet that has just given values has a fault, and is no stranger.
	failure, _ := errors.AsType[*kubelet.Error](err)
	why := reasonOf(err)
	return !f.target.last.hasValues &&
		(why == reason.Unauthorized || why == reason.BadReply || failure != nil && failure.Status == http.StatusNotFound)
}
