package scraper

import (
	"cmp"
	"io"
	"strings"
	"time"

	"github.com/metricsserver/metrics-server/internal/decode"
	"github.com/metricsserver/metrics-server/internal/kubelet"
	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
)

const (
	summaryPath  = "/stats/summary"
	reducedQuery = "only_cpu_and_memory=true"
	resourcePath = "/metrics/resource"
)

// fetch is the requests of one scrape.
type fetch struct {
	*Scraper
	target   *target
	job      job
	locality locality
	deadline time.Time
	outcome
}

// response is one decoded response, in memory that is used again after release.
type response struct {
	source  Source
	report  sample.Report
	decoder decode.Decoder
}

func (f *fetch) release(r *response) {
	if r != nil {
		f.responses.Put(r)
	}
}

// runWithFreshCredentials runs again after a first 401. That made the credentials
// reload, so a rotation costs no scrape.
func (f *fetch) runWithFreshCredentials() error {
	err := f.run()
	before := f.target.last.failure
	if reasonOf(err) == reason.Unauthorized && before != reason.Unauthorized && before != reason.ControlPlaneUnavailable {
		return f.run()
	}
	return err
}

// run records the best response that the node gives.
func (f *fetch) run() error {
	r, err := f.fromRightAddress()
	if err != nil {
		return err
	}
	if f.record(r); f.source == SourceSummary && f.maySaveTraffic(&f.target.fallback) {
		f.prepareForResource()
	}
	return nil
}

// record stores a response, and releases it.
func (f *fetch) record(r *response) {
	defer f.release(r)
	// Unknown pods alone are too little to withhold a node for: providers rename them.
	if f.wrongNode = r.report.OtherNode != "" && f.isFromOtherNode(r); f.wrongNode {
		r.report.DisownNode()
	}
	t := f.target
	r.report.ClockMoved, r.report.StartedAt = t.clock.takeMoved(), f.startedAt
	t.values.Record(&r.report, f.job.node.Machine, sample.Now())
	f.source, f.hasBadEntries = r.source, r.report.BadEntries > 0
	f.metrics.badEntries.Add(float64(r.report.BadEntries))
}

func (f *fetch) wantsExtras() bool { return f.config.EphemeralStorage || f.config.CustomMetrics }

func (f *fetch) summary(deadline time.Time) (*response, error) {
	request := kubelet.Request{Path: summaryPath, Accept: "application/json"}
	if f.wantsExtras() {
		// The full form waits for filesystems; half the time is kept for the reduced one.
		request.Deadline = halfwayTo(deadline)
		r, err := f.get(request, SourceSummary, true)
		if !isEndpointFault(err) || isRefusal(err) {
			return r, err
		}
		f.fullFailure = reason.Printable(err.Error(), maxDetail)
	}
	request.Query, request.Deadline = reducedQuery, deadline
	return f.get(request, SourceSummary, false)
}

func (f *fetch) resource() (*response, error) {
	path := "/" + strings.TrimPrefix(cmp.Or(f.job.node.ResourcePath, resourcePath), "/")
	r, err := f.get(kubelet.Request{Path: path, Accept: "text/plain; version=0.0.4", Deadline: f.deadline}, SourceResource, false)
	if err == nil && path != resourcePath {
		r.report.Origin = sample.HashOf(path)
	}
	return r, err
}

func (f *fetch) get(request kubelet.Request, source Source, full bool) (r *response, _ error) {
	t := f.target
	options := decode.Options{
		NodeName: t.name, HasSwap: f.job.node.Machine.HasSwap, Bound: f.boundPods(),
		Full: full, Storage: full && f.config.EphemeralStorage, Custom: full && f.config.CustomMetrics,
	}
	request.Node, request.Addresses = t.name, withFirst(f.job.addresses, t.address)
	got, err := f.config.Client.Get(f.job.ctx, request, func(body io.Reader) error {
		// Taken only now, so that waiting for a slow kubelet holds no buffer.
		r, _ = f.responses.Get().(*response)
		if source == SourceSummary {
			return r.decoder.Summary(body, options, &r.report)
		}
		return r.decoder.Resource(body, options, &r.report)
	})
	t.address = cmp.Or(got.Address, t.address)
	f.metrics.responseBytes[source].Add(float64(got.WireBytes))
	f.metrics.zoneBytes[f.locality].Add(float64(got.WireBytes))
	f.bytes, f.certificate = f.bytes+got.WireBytes, got.Certificate
	if err != nil {
		f.release(r)
		return nil, err
	}
	r.report.Sent, r.report.Received = t.clock.observe(got)
	r.source = source
	r.report.LacksExtras = !full && f.wantsExtras()
	return r, nil
}
