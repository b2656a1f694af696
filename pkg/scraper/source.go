package scraper

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/metricsserver/metrics-server/internal/decode"
	"github.com/metricsserver/metrics-server/internal/ident"
	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/kubelet"
	"github.com/metricsserver/metrics-server/internal/mono"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/safetext"
	"github.com/metricsserver/metrics-server/internal/sample"
)

// Source names the kubelet endpoint to read.
type Source uint8

// The sources. SourceAuto is the Summary where a node allows it.
const (
	SourceAuto Source = iota
	SourceSummary
	SourceResource
)

func (s Source) String() string { return [...]string{"auto", "summary", "resource"}[s] }

const (
	summaryPath  = "/stats/summary"
	reducedQuery = "only_cpu_and_memory=true"
	resourcePath = "/metrics/resource"
	// summaryRetryInterval is long because each refusal costs kube-apiserver a review.
	summaryRetryInterval = 10 * time.Minute
)

// fetch is one scrape's way through the sources.
type fetch struct {
	*Scraper
	target *target
	job    job
	outcome
}

func (f *fetch) run(ctx context.Context) error {
	t := f.target
	switch {
	case f.config.Source == SourceSummary:
		return f.summary(ctx)
	case f.config.Source == SourceResource, f.job.node.ResourcePath != "":
		return f.resource(ctx)
	case f.job.start.Before(t.summaryRetry):
		err := f.resource(ctx)
		if !isRefusal(err) {
			return err
		}
		// The rights have changed, so the Summary is worth another try.
		t.summaryRetry = time.Time{}
		return f.summary(ctx)
	}

	summaryErr := f.summary(ctx)
	wasRefused := !t.summaryRetry.IsZero()
	if summaryErr == nil || !isRefusal(summaryErr) && !wasRefused {
		t.summaryRetry = time.Time{}
		return summaryErr
	}
	err := f.resource(ctx)
	if err == nil || wasRefused {
		t.summaryRetry = f.job.start.Add(summaryRetryInterval)
	}
	if isRefusal(err) && reasonOf(summaryErr) == reason.Forbidden {
		return summaryErr
	}
	return err
}

// isRefusal reports whether the kubelet forbids or lacks what was asked for.
func isRefusal(err error) bool {
	failure, ok := errors.AsType[*kubelet.Error](err)
	return ok && (failure.Status == http.StatusForbidden || failure.Status == http.StatusNotFound ||
		failure.Status == http.StatusMethodNotAllowed || failure.Status == http.StatusNotImplemented)
}

func (f *fetch) wantsExtras() bool { return f.config.EphemeralStorage || f.config.CustomMetrics }

func (f *fetch) summary(ctx context.Context) error {
	f.source = SourceSummary
	request := kubelet.Request{Path: summaryPath, Accept: "application/json"}
	if f.wantsExtras() {
		// The full form waits for filesystems; half the time is kept for the reduced one.
		request.Deadline = f.job.start.Add(f.config.Timeout / 2)
		err := f.get(ctx, request, (*decode.Decoder).Summary, true)
		if why := reasonOf(err); why == reason.None || why == reason.Unauthorized || isRefusal(err) {
			return err
		}
		f.fullFailure = safetext.Line(err.Error(), maxDetail)
	}
	request.Query, request.Deadline = reducedQuery, f.job.start.Add(f.config.Timeout)
	return f.get(ctx, request, (*decode.Decoder).Summary, false)
}

func (f *fetch) resource(ctx context.Context) error {
	f.source = SourceResource
	path := "/" + strings.TrimPrefix(cmp.Or(f.job.node.ResourcePath, resourcePath), "/")
	request := kubelet.Request{Path: path, Accept: "text/plain; version=0.0.4", Deadline: f.job.start.Add(f.config.Timeout)}
	return f.get(ctx, request, (*decode.Decoder).Resource, false)
}

type decodeFunc func(*decode.Decoder, io.Reader, decode.Options, *sample.Report) error

// get fetches one reply, and records it if it could be read to its end.
func (f *fetch) get(ctx context.Context, request kubelet.Request, read decodeFunc, full bool) error {
	t, machine := f.target, f.job.node.Machine
	options := decode.Options{
		NodeName: t.name, HasSwap: machine.HasSwap, Bound: f.boundPods(),
		Full: full, Storage: full && f.config.EphemeralStorage, Custom: full && f.config.CustomMetrics,
	}
	received, err := t.link.Get(ctx, request, func(reply io.Reader) error {
		// Taken only now, so that waiting for a slow kubelet holds no buffer.
		space, _ := f.workspaces.Get().(*workspace)
		defer f.workspaces.Put(space)
		if err := read(&space.decoder, reply, options, &space.report); err != nil {
			return err
		}
		space.report.ClockMoved = t.link.ClockMoved()
		space.report.LacksExtras = !full && f.wantsExtras()
		if f.source == SourceResource && request.Path != resourcePath {
			space.report.Origin = ident.Of(request.Path)
		}
		t.values.Record(&space.report, machine, mono.Now())
		f.hasBadEntries = space.report.BadEntries > 0
		f.metrics.badEntries.Add(float64(space.report.BadEntries))
		return nil
	})
	f.metrics.responseBytes[f.source].Add(float64(received))
	return err
}

// boundPods returns a test for the node's pods that costs nothing until it is used.
// Until the pods are listed, any pod may be one of them.
func (f *fetch) boundPods() func(ident.Key) bool {
	var bound map[ident.Key]bool
	return func(key ident.Key) bool {
		if !f.config.Inventory.Synced() {
			return true
		}
		if bound == nil {
			bound = map[ident.Key]bool{}
			for pod := range f.config.Inventory.Pods(inventory.PodQuery{Node: f.target.name}) {
				bound[pod.Key] = true
			}
		}
		return bound[key]
	}
}
