package scraper

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/kubelet"
)

// The extras reach a kubelet at the address that scrapes have found, but on connections of their own.

// FetchBeside gets a path of Prometheus metrics. It is a throttling.Fetch.
func (s *Scraper) FetchBeside(
	ctx context.Context, node, path, query string, read func(io.Reader) error,
) (reason.Reason, error) {
	request := kubelet.Request{Node: node, Path: path, Query: query, Accept: "text/plain"}
	request.Deadline, _ = ctx.Deadline()
	_, err := s.getBeside(ctx, request, read)
	return kubelet.ReasonOf(err), err
}

// GetFullSummary gets a node's full Summary.
func (s *Scraper) GetFullSummary(
	ctx context.Context, node string, read func(io.Reader) error,
) (kubelet.Response, error) {
	request := kubelet.Request{
		Node: node, Path: summaryPath, Accept: "application/json", Deadline: time.Now().Add(s.config.Timeout),
	}
	response, err := s.getBeside(ctx, request, read)

	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.targets[node]; t != nil {
		where, crossesZones := s.zones.locate(t.node)
		s.metrics.countBytes(SourceSummary, where, crossesZones, response.WireBytes)
	}
	return response, err
}

func (s *Scraper) getBeside(
	ctx context.Context, request kubelet.Request, read func(io.Reader) error,
) (kubelet.Response, error) {
	request.Addresses, request.Once = s.knownAddresses(request.Node), true
	if len(request.Addresses) == 0 {
		err := errors.New("the scraper has no address for the node")
		return kubelet.Response{}, &kubelet.Error{Reason: reason.WaitingForScrape, Err: err}
	}
	return s.config.Client.Get(ctx, request, read)
}
