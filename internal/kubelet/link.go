package kubelet

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/metricsserver/metrics-server/internal/mono"
	"github.com/metricsserver/metrics-server/internal/reason"
)

const (
	// MaxReplyBytes limits a reply after decompression.
	MaxReplyBytes  = 32 << 20
	maxHeaderBytes = 64 << 10
	// maxWireBytes leaves room for the framing of chunks.
	maxWireBytes = 2 * MaxReplyBytes

	replyTooLarge  = "the reply is over 32 MiB"
	headerTooLarge = "the reply's header is over 64 KiB"
)

// Link is the way to one node's kubelet. It is not safe for concurrent use.
type Link struct {
	client      *Client
	node        string
	addresses   []Address
	lastWorking Address
	conn        *connection
	clock       clockWatch

	// The rest describes the request in progress.
	deadline time.Time
	wire     limitedReader
	reader   *bufio.Reader
	// stopAbort stops the request's context from closing the connection.
	stopAbort func() bool
}

// Link returns an unconnected link to the named node.
func (c *Client) Link(node string) *Link { return &Link{client: c, node: node} }

// SetAddresses says where the kubelet may listen, in order of preference.
func (l *Link) SetAddresses(addresses []Address) {
	l.addresses = addresses
	if l.conn != nil && !slices.Contains(addresses, l.conn.address) {
		l.Close()
	}
}

// Address returns where the kubelet was last reached.
func (l *Link) Address() Address { return l.lastWorking }

// Prefer makes the next request try that address first.
func (l *Link) Prefer(address Address) {
	if address != l.lastWorking {
		l.Close()
		l.lastWorking, l.clock = address, clockWatch{}
	}
}

// Close drops the connection. The link can still be used.
func (l *Link) Close() {
	if l.conn != nil {
		_ = l.conn.socket.Close()
		l.conn = nil
	}
}

// Request names what to fetch.
type Request struct {
	Path, Query string
	Accept      string
	Deadline    time.Time
}

// Get passes the body of a 200 reply to read, and returns how many bytes came
// over the connection. Errors are of type *Error, except that read's own are
// returned as they are.
func (l *Link) Get(ctx context.Context, r Request, read func(io.Reader) error) (received int64, err error) {
	l.deadline, l.wire = r.Deadline, limitedReader{}
	request := (&http.Request{
		Method: http.MethodGet,
		URL:    &url.URL{Scheme: l.client.scheme(), Host: l.node, Path: r.Path, RawQuery: r.Query},
		Header: http.Header{"Accept": {r.Accept}, "Accept-Encoding": {"gzip"}},
	}).WithContext(context.WithValue(ctx, linkKey{}, l))
	if agent := l.client.config.REST.UserAgent; agent != "" {
		// Its wrapper would copy the request to add it.
		request.Header.Set("User-Agent", agent)
	}

	response, err := l.client.transport.RoundTrip(request) //nolint:bodyclose // closing would read the rest; finish ends the request
	if err != nil {
		l.finish(false)
		// Anything unclassified comes from a wrapper that could not get credentials.
		return 0, classify(err, reason.Unauthorized)
	}
	body := &endWatcher{source: response.Body}
	response.Body = io.NopCloser(body)
	if response.StatusCode == http.StatusOK {
		err = l.readBody(response, read)
	} else {
		err = statusError(r.Path, response)
	}
	received = maxWireBytes - l.wire.left
	l.finish(body.ended && !response.Close && response.StatusCode >= http.StatusOK)
	return received, err
}

func (l *Link) readBody(response *http.Response, read func(io.Reader) error) error {
	if response.ContentLength > MaxReplyBytes {
		return tooLarge(replyTooLarge)
	}
	var content io.Reader = response.Body
	if response.Header.Get("Content-Encoding") == "gzip" {
		inflater, _ := l.client.inflaters.Get().(*gzip.Reader)
		defer l.client.inflaters.Put(inflater)
		if err := inflater.Reset(content); err != nil {
			return classify(err, reason.BadReply)
		}
		content = inflater
	}
	body := &endWatcher{source: &limitedReader{source: content, left: MaxReplyBytes, what: replyTooLarge}}
	err := read(body)
	if body.err != nil {
		return classify(fmt.Errorf("reading the reply: %w", body.err), reason.BadReply)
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

// finish ends the request in progress, if there is one.
func (l *Link) finish(keepConnection bool) {
	if l.reader != nil {
		keepConnection = l.stopAbort() && keepConnection && l.reader.Buffered() == 0
		l.conn.records.reclaim(&l.client.records)
		l.reader.Reset(nil)
		l.client.readers.Put(l.reader)
		l.reader, l.stopAbort, l.wire.source = nil, nil, nil
	}
	if !keepConnection {
		l.Close()
	}
}

func (l *Link) roundTrip(request *http.Request) (*http.Response, error) {
	m := l.client.trust.current()
	l.finish(l.reader == nil && l.conn != nil && l.conn.material == m)
	if l.conn != nil {
		response, err := l.exchange(request)
		// The kubelet may have closed the idle connection; that is no failure.
		if err == nil || l.wire.left < maxHeaderBytes || errors.Is(err, os.ErrDeadlineExceeded) || request.Context().Err() != nil {
			return response, err
		}
		l.finish(false)
	}
	var failure *Error
	if l.conn, failure = l.connect(request.Context(), m); failure != nil {
		failure.NoConnection = true
		return nil, failure
	}
	return l.exchange(request)
}

// exchange sends the request, and reads the reply up to its body.
func (l *Link) exchange(request *http.Request) (*http.Response, error) {
	conn := l.conn
	l.wire = limitedReader{source: conn, left: maxHeaderBytes, what: headerTooLarge}
	l.reader, _ = l.client.readers.Get().(*bufio.Reader)
	l.reader.Reset(&l.wire)
	conn.records.lend(&l.client.records)
	l.stopAbort = context.AfterFunc(request.Context(), func() { _ = conn.socket.Close() })

	sent := mono.Now()
	if err := l.send(request); err != nil {
		return nil, classify(fmt.Errorf("sending to %s: %w", conn.address, err), reason.KubeletUnreachable)
	}
	response, err := http.ReadResponse(l.reader, request)
	if l.wire.left < 0 {
		return nil, tooLarge(headerTooLarge)
	}
	if err != nil {
		return nil, classify(fmt.Errorf("awaiting the reply of %s: %w", conn.address, err), reason.BadReply)
	}
	l.clock.observe(response.Header, sent, mono.Now())
	l.wire.left, l.wire.what = l.wire.left+maxWireBytes-maxHeaderBytes, replyTooLarge
	return response, nil
}

func (l *Link) send(request *http.Request) error {
	if err := l.conn.SetDeadline(l.deadline); err != nil {
		return err
	}
	writer, _ := l.client.writers.Get().(*bufio.Writer)
	defer l.client.writers.Put(writer)
	writer.Reset(l.conn)
	defer writer.Reset(nil)
	addressed := *request
	addressed.Host = l.conn.address.String()
	if err := addressed.Write(writer); err != nil {
		return err
	}
	return writer.Flush()
}
