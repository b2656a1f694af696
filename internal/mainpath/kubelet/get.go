package kubelet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

const (
	// maxResponseBytes limits a response after decompression.
	maxResponseBytes = 32 << 20
	maxHeaderBytes   = 64 << 10

	responseTooLarge = "the response is over 32 MiB"
)

// Request names what to fetch, and from where.
type Request struct {
	Node string
	// Addresses is where the kubelet may listen, in order of preference. A kept
	// connection is used only if it leads to the first.
	Addresses   []Address
	Path, Query string
	Accept      string
	Deadline    time.Time
	// Once makes the request use a new connection, and close it afterwards. The node's kept connection is not touched.
	Once bool
}

// Response describes how a request went. If it failed, the fields for the later steps are zero.
type Response struct {
	// Address is where a connection was made, or zero.
	Address Address
	// Certificate is when the kubelet's certificate is valid. It is zero unless the certificate was verified.
	Certificate Validity
	// WireBytes counts the body, before decompression.
	WireBytes int64
	// Date is the response's Date header, or zero. The kubelet wrote it between Sent and Received.
	Date           time.Time
	Sent, Received sample.Instant
}

// Validity is the period in which a certificate is valid.
type Validity struct{ NotBefore, NotAfter time.Time }

// Get passes the body of a 200 response to read. Errors are of type *Error, except
// that read's own are returned as they are. Requests for one node must not overlap,
// unless they have Once.
func (c *Client) Get(ctx context.Context, r Request, read func(io.Reader) error) (Response, error) {
	x := &exchange{request: r}
	ctx, cancel := context.WithDeadline(context.WithValue(ctx, exchangeKey{}, x), r.Deadline)
	defer cancel()
	response, err := c.transport.RoundTrip((&http.Request{
		Method: http.MethodGet,
		URL:    &url.URL{Scheme: c.scheme(), Host: r.Node, Path: r.Path, RawQuery: r.Query},
		// The Transport would ask for gzip by itself, but then hides how many bytes came.
		Header: http.Header{"Accept": {r.Accept}, "Accept-Encoding": {"gzip"}},
	}).WithContext(ctx))
	if err != nil {
		// An error that has no reason yet comes from a wrapper that could not get credentials.
		return x.response, classify(err, reason.NoCredentials)
	}
	defer func() { _ = response.Body.Close() }()

	x.response.Received = sample.Now()
	x.response.Date, _ = http.ParseTime(response.Header.Get("Date"))
	if response.TLS != nil && !c.config.InsecureTLS {
		leaf := response.TLS.PeerCertificates[0]
		x.response.Certificate = Validity{leaf.NotBefore, leaf.NotAfter}
	}
	if response.StatusCode != http.StatusOK {
		return x.response, statusError(r.Path, response)
	}
	wire := &limitedReader{source: response.Body}
	err = c.readBody(response, wire, read)
	x.response.WireBytes = wire.count
	if ctx.Err() != nil {
		// After a timeout the body may be incomplete, even if it ended without an error.
		err = classify(fmt.Errorf("reading the response: %w", ctx.Err()), reason.BadReply)
	}
	return x.response, err
}

func (c *Client) readBody(response *http.Response, body *limitedReader, read func(io.Reader) error) error {
	if response.ContentLength > maxResponseBytes {
		return tooLarge(responseTooLarge)
	}
	if response.Header.Get("Content-Encoding") == "gzip" {
		gzipReader, _ := c.gzipReaders.Get().(*gzip.Reader)
		defer c.gzipReaders.Put(gzipReader)
		if err := gzipReader.Reset(body); err != nil {
			return classify(err, reason.BadReply)
		}
		body = &limitedReader{source: gzipReader}
	}
	err := read(body)
	if body.err != nil {
		return classify(fmt.Errorf("reading the response: %w", body.err), reason.BadReply)
	}
	return err
}

// limitedReader fails after maxResponseBytes. It remembers a read error, so that this is not taken for an error of the
// decoder.
type limitedReader struct {
	source io.Reader
	count  int64
	err    error
}

func (r *limitedReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	r.count += int64(n)
	if r.count > maxResponseBytes {
		n, err = 0, tooLarge(responseTooLarge)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}
