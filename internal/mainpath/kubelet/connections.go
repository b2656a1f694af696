package kubelet

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// connection leads to one node's kubelet.
type connection struct {
	*http.ClientConn
	address Address
	// files are the TLS files that the connection was made with.
	files *tlsFiles
}

func (c *connection) close() { _ = c.Close() }

// exchange is a request and its response. It is put in the context, to get it through client-go's wrappers to sender.
type exchange struct {
	request  Request
	response Response
}

type exchangeKey struct{}

// sender is the innermost RoundTripper, which client-go's wrappers call. It sends a request on the node's connection.
type sender struct{ *Client }

func (s sender) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	x, ok := ctx.Value(exchangeKey{}).(*exchange)
	if !ok {
		return nil, fmt.Errorf("%s was not requested through Client.Get", request.URL.Path)
	}
	files := s.trust.current()
	kept := s.kept(x.request, files)
	if kept != nil && !x.request.Once {
		response, err := x.send(kept, request)
		if ctx.Err() != nil || !mayHaveBeenClosed(response, err) {
			return response, err
		}
		if err == nil {
			_ = response.Body.Close()
		}
	}
	if !x.request.Once {
		s.Disconnect(x.request.Node)
	}
	conn, failure := s.connect(ctx, x.request, files)
	if failure != nil {
		failure.NoConnection = true
		return nil, failure
	}
	if x.request.Once {
		context.AfterFunc(ctx, conn.close)
	} else {
		s.keep(x.request.Node, conn)
	}
	return x.send(conn, request)
}

// mayHaveBeenClosed reports whether a request may have failed only because the kubelet had closed the idle connection,
// with or without a 408. Such a request is sent again on a new connection.
func mayHaveBeenClosed(response *http.Response, err error) bool {
	if err != nil {
		return classify(err, reason.BadReply).Reason != reason.ReplyTooLarge
	}
	return response.StatusCode == http.StatusRequestTimeout
}

func (x *exchange) send(conn *connection, request *http.Request) (*http.Response, error) {
	x.response = Response{Address: conn.address, Sent: sample.Now()}
	addressed := *request
	addressed.Host = conn.address.String()
	response, err := conn.RoundTrip(&addressed)
	if err != nil {
		failure := classify(fmt.Errorf("awaiting the response of %s: %w", conn.address, err), reason.BadReply)
		// Only the text of the error shows whether the response was not HTTP, or the connection was lost.
		if failure.Reason == reason.BadReply && !strings.Contains(err.Error(), "malformed") {
			failure.Reason = reason.KubeletUnreachable
		}
		return nil, failure
	}
	return response, nil
}

// kept returns the node's connection, if it is open and suits the request.
func (c *Client) kept(r Request, files *tlsFiles) *connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	conn := c.connections[r.Node]
	if conn == nil || conn.Err() != nil || conn.files != files || len(r.Addresses) == 0 ||
		conn.address != r.Addresses[0] {
		return nil
	}
	return conn
}

// keep makes conn the node's kept connection, and closes the previous one. conn may be nil.
func (c *Client) keep(node string, conn *connection) {
	c.mu.Lock()
	replaced := c.connections[node]
	if conn == nil {
		delete(c.connections, node)
	} else {
		c.connections[node] = conn
	}
	c.mu.Unlock()
	if replaced != nil {
		replaced.close()
	}
}

// Disconnect closes the connection that is kept for a node, if there is one.
func (c *Client) Disconnect(node string) { c.keep(node, nil) }
