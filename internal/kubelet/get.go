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

	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
)

const (
	// maxResponseBytes limits a response after decompression.
	maxResponseBytes = 32 << 20
	maxHeaderBytes   = 64 << 10
	// maxWireBytes leaves room for the framing of chunks.
	maxWireBytes = 2 * maxResponseBytes

	responseTooLarge = "the response is over 32 MiB"
	headerTooLarge   = "the response's header is over 64 KiB"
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
}

// Response describes a request as far as it came, whether or not it failed.
type Response struct {
	// Address is where a connection was made, or zero.
	Address Address
	// Certificate is the validity of the kubelet's, or zero unless it was verified.
	Certificate Validity
	// WireBytes counts what was received, before decompression.
	WireBytes int64
	// Date is the kubelet's, or zero. It was written between Sent and Received.
	Date           time.Time
	Sent, Received sample.Instant
}

// Validity is when a certificate holds.
type Validity struct{ NotBefore, NotAfter time.Time }

// Get passes the body of a 200 response to read. Errors are of type *Error, except
// that read's own are returned as they are.
func (c *Client) Get(ctx context.Context, r Request, read func(io.Reader) error) (Response, error) {
	x := &exchange{client: c, request: r}
	// This closes the connection, unless keep has taken it.
	defer x.close()
	request := (&http.Request{
		Method: http.MethodGet,
		URL:    &url.URL{Scheme: c.scheme(), Host: r.Node, Path: r.Path, RawQuery: r.Query},
		Header: http.Header{"Accept": {r.Accept}, "Accept-Encoding": {"gzip"}},
	}).WithContext(context.WithValue(ctx, exchangeKey{}, x))

	response, err := c.transport.RoundTrip(request) //nolint:bodyclose // closing would read the rest; the exchange ends the request
	if err != nil {
		// Anything unclassified comes from a wrapper that could not get credentials.
		return x.response, classify(err, reason.NoCredentials)
	}
	body := &endWatcher{source: response.Body}
	response.Body = io.NopCloser(body)
	if response.StatusCode == http.StatusOK {
		err = c.readBody(response, read)
	} else {
		err = statusError(r.Path, response)
	}
	x.response.WireBytes = maxWireBytes - x.wire.left
	if body.ended && !response.Close && response.StatusCode >= http.StatusOK {
		x.keep()
	}
	return x.response, err
}

func (c *Client) readBody(response *http.Response, read func(io.Reader) error) error {
	if response.ContentLength > maxResponseBytes {
		return tooLarge(responseTooLarge)
	}
	var content io.Reader = response.Body
	if response.Header.Get("Content-Encoding") == "gzip" {
		inflater, _ := c.inflaters.Get().(*gzip.Reader)
		defer c.inflaters.Put(inflater)
		if err := inflater.Reset(content); err != nil {
			return classify(err, reason.BadReply)
		}
		content = inflater
	}
	body := &endWatcher{source: &limitedReader{source: content, left: maxResponseBytes, what: responseTooLarge}}
	err := read(body)
	if body.err != nil {
		return classify(fmt.Errorf("reading the response: %w", body.err), reason.BadReply)
	}
	return err
}

// endWatcher notes how a reader ended.
type endWatcher struct {
	source io.Reader
	ended  bool
	err    error
}

func (w *endWatcher) Read(p []byte) (int, error) {
	n, err := w.source.Read(p)
	if errors.Is(err, io.EOF) {
		w.ended = true
	} else if err != nil {
		w.err = err
	}
	return n, err
}
