package server

import (
	"context"
	"errors"
	"io"

	"github.com/metricsserver/metrics-server/internal/kubelet"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/throttling"
	"github.com/metricsserver/metrics-server/pkg/scraper"
)

// fetchBeside reaches a kubelet where the scraper does, but on a connection of its own.
func fetchBeside(s *scraper.Scraper, kubelets *kubelet.Client) throttling.Fetch {
	return func(ctx context.Context, node, path, query string, read func(io.Reader) error) (reason.Reason, error) {
		request := kubelet.Request{
			Node: node, Addresses: s.Addresses(node), Path: path, Query: query, Accept: "text/plain", Once: true,
		}
		if len(request.Addresses) == 0 {
			return reason.WaitingForScrape, errors.New("the scraper has no address for the node")
		}
		request.Deadline, _ = ctx.Deadline()
		_, err := kubelets.Get(ctx, request, read)
		if failure, ok := errors.AsType[*kubelet.Error](err); ok {
			return failure.Reason, err
		}
		return reason.BadReply, err
	}
}
