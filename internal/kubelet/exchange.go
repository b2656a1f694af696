package kubelet

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/metricsserver/metrics-server/internal/reason"
	"github.com/metricsserver/metrics-server/internal/sample"
)

// exchange is one request in progress. It owns its connection until it ends, and is
// not safe for concurrent use.
type exchange struct {
	client   *Client
	request  Request
	response Response

	// These are set while the exchange has a connection.
	conn   *connection
	wire   limitedReader
	reader *bufio.Reader
	// stopAbort stops the request's context from closing the connection.
	stopAbort func() bool
}

type exchangeKey struct{}

// exchangeTransport is beneath client-go's wrappers, which add the credentials.
type exchangeTransport struct{}

func (exchangeTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	x, ok := request.Context().Value(exchangeKey{}).(*exchange)
	if !ok {
		return nil, fmt.Errorf("%s was not requested through Client.Get", request.URL.Path)
	}
	// A wrapper may try again.
	x.close()
	ctx, files := request.Context(), x.client.trust.current()
	if idle := x.client.takeIdle(x.request, files); idle != nil {
		response, err := x.roundTrip(idle, request)
		if ctx.Err() != nil || !x.wasClosedWhileIdle(response, err) {
			return response, err
		}
		x.close()
	}
	conn, failure := x.client.connect(ctx, x.request, files)
	if failure != nil {
		failure.NoConnection = true
		return nil, failure
	}
	return x.roundTrip(conn, request)
}

// wasClosedWhileIdle reports whether the kubelet had given up a kept connection
// before the request, in silence or with a 408. That is no failure.
func (x *exchange) wasClosedWhileIdle(response *http.Response, err error) bool {
	if err == nil {
		return response.StatusCode == http.StatusRequestTimeout
	}
	return x.wire.left == maxHeaderBytes && !errors.Is(err, os.ErrDeadlineExceeded)
}

// roundTrip sends the request, and reads the response up to its body.
func (x *exchange) roundTrip(conn *connection, request *http.Request) (*http.Response, error) {
	x.conn, x.wire = conn, limitedReader{source: conn, left: maxHeaderBytes, what: headerTooLarge}
	x.reader, _ = x.client.readers.Get().(*bufio.Reader)
	x.reader.Reset(&x.wire)
	x.stopAbort = context.AfterFunc(request.Context(), conn.abort)

	x.response = Response{Address: conn.address, Certificate: conn.certificate, Sent: sample.Now()}
	if err := x.send(request); err != nil {
		return nil, classify(fmt.Errorf("sending to %s: %w", conn.address, err), reason.KubeletUnreachable)
	}
	response, err := http.ReadResponse(x.reader, request)
	// Interim responses count towards the limit on the header.
	for err == nil && response.StatusCode/100 == 1 && response.StatusCode != http.StatusSwitchingProtocols {
		response, err = http.ReadResponse(x.reader, request)
	}
	if x.wire.left < 0 {
		return nil, tooLarge(headerTooLarge)
	}
	if err != nil {
		return nil, classify(fmt.Errorf("awaiting the response of %s: %w", conn.address, err), reason.BadReply)
	}
	x.response.Received = sample.Now()
	x.response.Date, _ = http.ParseTime(response.Header.Get("Date"))
	x.wire.left, x.wire.what = x.wire.left+maxWireBytes-maxHeaderBytes, responseTooLarge
	return response, nil
}

func (x *exchange) send(request *http.Request) error {
	if err := x.conn.SetDeadline(x.request.Deadline); err != nil {
		return err
	}
	writer, _ := x.client.writers.Get().(*bufio.Writer)
	defer x.client.writers.Put(writer)
	writer.Reset(x.conn)
	defer writer.Reset(nil)
	addressed := *request
	addressed.Host = x.conn.address.String()
	if err := addressed.Write(writer); err != nil {
		return err
	}
	return writer.Flush()
}

// keep ends the exchange, and keeps its connection if nothing is left in it.
func (x *exchange) keep() {
	if x.stopAbort() && x.reader.Buffered() == 0 {
		x.client.putIdle(x.request.Node, x.release())
	}
}

// close ends the exchange and its connection, if it has one.
func (x *exchange) close() {
	if x.conn != nil {
		x.stopAbort()
		x.release().abort()
	}
}

func (x *exchange) release() *connection {
	conn := x.conn
	x.reader.Reset(nil)
	x.client.readers.Put(x.reader)
	x.conn, x.reader = nil, nil
	return conn
}
