package simkubelet

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/gzip"
)

// Endpoint is one of the responses that a kubelet gives.
type Endpoint int

// The endpoints.
const (
	ReducedSummary Endpoint = iota // /stats/summary?only_cpu_and_memory=true
	FullSummary                    // /stats/summary
	Resource                       // /metrics/resource
	Cadvisor                       // /metrics/cadvisor
	endpointCount
)

func endpointOf(r *http.Request) (Endpoint, Subresource, bool) {
	switch r.URL.Path {
	case "/metrics/resource":
		return Resource, Metrics, true
	case "/metrics/cadvisor":
		return Cadvisor, Metrics, true
	case "/stats/summary":
		if only := r.URL.Query()["only_cpu_and_memory"]; len(only) == 1 && only[0] == "true" {
			return ReducedSummary, Stats, true
		}
		return FullSummary, Stats, true
	}
	return 0, "", false
}

// scratch is the memory that one response needs.
type scratch struct {
	report report
	body   []byte
	zipper *gzip.Writer
}

func (f *Fleet) serveHTTP(w http.ResponseWriter, r *http.Request) {
	node := r.Context().Value(nodeKey{}).(*Node)
	endpoint, subresource, known := endpointOf(r)
	if !known {
		http.NotFound(w, r)
		return
	}
	node.requests[endpoint].Add(1)
	fault := node.Fault()
	if delay := fault.delay(endpoint); delay > 0 {
		select {
		case <-time.After(delay):
		case <-r.Context().Done():
			panic(http.ErrAbortHandler)
		}
	}
	w.Header().Set("Date", time.Now().Add(node.skew).UTC().Format(http.TimeFormat))
	status := f.options.Check(r, subresource)
	if status == http.StatusOK {
		status = fault.status(endpoint)
	}
	switch {
	case status == http.StatusForbidden:
		http.Error(w, fmt.Sprintf("Forbidden (verb=get, resource=nodes, subresource(s)=[%s])", subresource), status)
	case fault == ReviewsFail:
		http.Error(w, fmt.Sprintf("Authorization error (verb=get, resource=nodes, subresource=%s)", subresource),
			http.StatusInternalServerError)
	case status != http.StatusOK:
		http.Error(w, http.StatusText(status), status)
	case fault.hangs(endpoint):
		<-r.Context().Done()
		panic(http.ErrAbortHandler) // returning would send an empty 200
	default:
		if f.response(w, r, node, endpoint, fault) != nil {
			// The client is leaving, and must not take what it has for the whole response.
			panic(http.ErrAbortHandler)
		}
	}
}

func (f Fault) status(e Endpoint) int {
	switch {
	case f == ServerError, f == FullSummaryFails && e == FullSummary, f == SummaryFails && e != Resource:
		return http.StatusInternalServerError
	case f == SummaryForbidden && e != Resource:
		return http.StatusForbidden
	case f == SummaryMissing && e != Resource:
		return http.StatusNotFound
	}
	return http.StatusOK
}

func (f *Fleet) response(w http.ResponseWriter, r *http.Request, node *Node, endpoint Endpoint, fault Fault) error {
	s := f.scratch.Get().(*scratch)
	defer f.scratch.Put(s)
	node.mu.Lock()
	node.report(&s.report)
	node.mu.Unlock()

	switch endpoint {
	case Cadvisor:
		s.body = appendCadvisor(s.body[:0], &s.report)
	case Resource:
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8; escaping=underscores")
		s.body = appendResource(s.body[:0], &s.report)
	default:
		w.Header().Set("Content-Type", "application/json")
		s.body = appendSummary(s.body[:0], &s.report, endpoint == FullSummary)
	}
	if fault == Dripping {
		return drip(w, r, s.body)
	}
	f.responses.Add(1)
	out := countingWriter{countingWriter{w, &f.bytes}, &node.bytes}
	if endpoint != Resource && endpoint != Cadvisor || !strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		return writeBody(out, s.body, endpoint, fault)
	}
	w.Header().Set("Content-Encoding", "gzip")
	if s.zipper == nil {
		s.zipper = gzip.NewWriter(out)
	}
	s.zipper.Reset(out)
	if err := writeBody(s.zipper, s.body, endpoint, fault); err != nil {
		return err
	}
	return s.zipper.Close()
}

func writeBody(w io.Writer, body []byte, endpoint Endpoint, fault Fault) error {
	switch fault {
	case Garbage:
		body = []byte("<html>\x00\xff<body>{{ this is no kubelet \"</body></html>\n")
	case Oversize:
		line := strings.Repeat(" ", 1023) + "\n"
		if endpoint == Resource {
			line = "#" + line[1:]
		}
		padding := bytes.Repeat([]byte(line), 64)
		for range 40 << 20 / len(padding) {
			if _, err := w.Write(padding); err != nil {
				return err
			}
		}
	default:
	}
	_, err := w.Write(body)
	return err
}

func drip(w http.ResponseWriter, r *http.Request, body []byte) error {
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for i := range body {
		if _, err := w.Write(body[i : i+1]); err != nil {
			return err
		}
		if err := http.NewResponseController(w).Flush(); err != nil {
			return err
		}
		select {
		case <-ticker.C:
		case <-r.Context().Done():
			return r.Context().Err()
		}
	}
	return nil
}

type countingWriter struct {
	io.Writer
	total *atomic.Uint64
}

func (c countingWriter) Write(p []byte) (int, error) {
	n, err := c.Writer.Write(p)
	c.total.Add(uint64(n))
	return n, err
}
