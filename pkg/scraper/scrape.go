package scraper

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/panics"
	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/decode"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/kubelet"
	"github.com/metricsserver/metrics-server/internal/mainpath/match"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/pkg/storage"
)

const (
	summaryPath  = "/stats/summary"
	reducedQuery = "only_cpu_and_memory=true"
	resourcePath = "/metrics/resource"

	// maxIdle is just under the time after which a kubelet closes an idle connection.
	maxIdle = 85 * time.Second
)

// scrape is one request to one node, with what was known when it began.
type scrape struct {
	*Scraper
	target *target
	// ctx ends if the node is dropped.
	ctx   context.Context
	abort context.CancelFunc
	node  *inventory.Node
	facts facts
	where locality
	round round
	start time.Time
}

// round is a scheduled scrape, and those that follow it at once.
type round struct {
	due   sample.Instant
	start time.Time
}

// result is what a scrape came to.
type result struct {
	endpoint endpoint
	response kubelet.Response
	// err is why there is no response.
	err        error
	next       followUp
	badEntries int
}

// run scrapes the node once, and returns its new status.
func (s *scrape) run() (status, followUp) {
	h := &s.target.history
	if h.boot != s.node.Machine.Boot {
		*h = history{boot: s.node.Machine.Boot, address: h.address}
	}
	s.facts.mayBeGranted = s.mayBeGranted()
	asked := chooseRequest(&s.facts, h, s.round.start)

	var r result
	panicked := panics.Contain("scraping "+s.target.name, func() { r = s.askAndStore(asked) })
	if panicked != nil {
		r = result{err: &kubelet.Error{Reason: reason.InternalError, Err: panicked}}
		h.setHealth(asked.endpoint, outcome{failure: reason.InternalError, problem: failed}, s.round.start)
	}
	if r.next != endRound {
		return s.statusWithinRound(&r), r.next
	}
	next := s.statusAfterRound(&r)
	next.leavesSummary = s.leavesSummary(&r, next)
	// crypto/tls never shrinks the buffer that a Summary has grown.
	if next.leavesSummary || s.config.Resolution > maxIdle {
		s.config.Client.Disconnect(s.target.name)
	}
	return next, endRound
}

func (s *scrape) askAndStore(asked request) result {
	t, h := s.target, &s.target.history
	summaryBefore := h.health[summaryEndpoint]
	r := result{endpoint: asked.endpoint}
	var buffer *decode.Buffer
	buffer, r.response, r.err = s.send(asked)
	defer s.buffers.Put(buffer)
	var found match.Findings
	var got outcome
	if r.err == nil {
		found = match.Report(s.config.Inventory, s.node, &buffer.Report, sample.Now())
		got = outcomeOfResponse(&s.facts, asked.endpoint, found)
	} else {
		got = outcomeOfFailure(&s.facts, r.err)
	}
	got.address = r.response.Address

	var moved bool
	r.next, moved = h.add(&s.facts, asked.endpoint, got, s.round.start)
	s.logScrape(asked, got, &r)
	s.stats.observe(t.name, summaryBefore, h.health[summaryEndpoint], asked.endpoint, got)
	if moved {
		t.clock = kubelet.Clock{}
		t.values.Forget()
	}
	if r.next == endRound && r.err == nil {
		r.badEntries = s.store(&r, &buffer.Report, found)
	}
	return r
}

// mayBeGranted reports whether this scrape should find out if the Summary is still forbidden.
func (s *scrape) mayBeGranted() bool {
	h := &s.target.history
	summary := &h.health[summaryEndpoint]
	if summary.failure != reason.Forbidden {
		return false
	}
	preferred, _ := preferredEndpoint(&s.facts, h, s.round.start)
	return preferred == summaryEndpoint && s.stats.isWorthTrying(summary.askedAt, s.round.start)
}

// send may return a buffer even with an error. The caller must put it back.
func (s *scrape) send(r request) (*decode.Buffer, kubelet.Response, error) {
	get := kubelet.Request{
		Node: s.node.Name, Addresses: r.addresses, Deadline: s.start.Add(s.config.Timeout),
		Path: summaryPath, Accept: "application/json",
	}
	read := (*decode.Decoder).Summary
	switch r.endpoint {
	case summaryEndpoint:
		get.Query = reducedQuery
	case resourceEndpoint:
		get.Path = s.resourcePath()
		get.Accept = "text/plain; version=0.0.4"
		read = (*decode.Decoder).Resource
	default:
	}
	options := decode.Options{
		NodeName: s.node.Name, HasSwap: s.node.Machine.HasSwap, Bound: s.config.Inventory.BoundTo(s.node.Name),
		Full: r.endpoint == fullSummaryEndpoint,
	}
	var buffer *decode.Buffer
	response, err := s.config.Client.Get(s.ctx, get, func(content io.Reader) error {
		buffer = s.buffers.Get()
		return read(&buffer.Decoder, content, options, &buffer.Report)
	})
	s.metrics.countBytes(r.endpoint.source(), s.where, s.facts.otherZone, response.WireBytes)
	if err != nil && r.endpoint == resourceEndpoint && s.facts.hasOwnPath {
		err = fmt.Errorf("at the path in the node's annotation %s: %w", inventory.ResourcePathAnnotation, err)
	}
	return buffer, response, err
}

func (s *scrape) resourcePath() string {
	if !s.facts.hasOwnPath {
		return resourcePath
	}
	return "/" + strings.TrimPrefix(s.node.ResourcePath, "/")
}

// store records a response, and returns how many of its entries were bad.
func (s *scrape) store(r *result, report *sample.Report, found match.Findings) (badEntries int) {
	t, h := s.target, &s.target.history
	if path := s.resourcePath(); r.endpoint == resourceEndpoint && path != resourcePath {
		report.Origin = sample.HashOf(path)
	}
	report.Sent, report.Received, report.ClockMoved = t.clock.Observe(r.response)
	h.addFindings(&s.facts, r.endpoint, found, report.ClockMoved, s.round.start)
	if h.wrongNode {
		report.DisownNode()
	}

	var stored storage.Outcome
	if isExplaining() {
		stored = t.values.RecordAndExplain(report, s.node.Machine, sample.Now())
		s.logSamples(stored.Explanations)
	} else {
		stored = t.values.Record(report, s.node.Machine, sample.Now())
	}
	h.addAccuracy(&stored)

	badEntries = report.BadEntries + stored.InvalidSamples
	s.metrics.badEntries.Add(float64(badEntries))
	return badEntries
}

// leavesSummary reports whether the node has just sent a Summary, and is next asked for /metrics/resource.
func (s *scrape) leavesSummary(r *result, next status) bool {
	if r.err != nil || r.endpoint == resourceEndpoint {
		return false
	}
	f := s.facts
	f.hasValues, f.awaitsFirstValues = next.hasValues, next.awaitsFirstValues(time.Now())
	return chooseRequest(&f, &s.target.history, s.round.start).endpoint == resourceEndpoint
}
