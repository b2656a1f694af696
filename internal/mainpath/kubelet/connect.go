package kubelet

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/metricsserver/metrics-server/internal/common/panics"
	"github.com/metricsserver/metrics-server/internal/common/reason"
)

const (
	// maxHeadStart is the longest time that we wait for one address before we also try the next.
	maxHeadStart = 2 * time.Second
	// An idle connection keeps its buffers, so they are small. A header fits, and a body does not go through them.
	readBuffer, writeBuffer = 1 << 10, 2 << 10
)

// Address is a place where a kubelet may listen.
type Address struct {
	Host string
	Port int
}

func (a Address) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(a.Port)) }

// attempt is the result of connecting to one address.
type attempt struct {
	// index is the index of the address in Request.Addresses.
	index int
	conn  *connection
	err   *Error
}

// connect tries the addresses in order. It starts on the next when one fails or is slow, and uses the first that
// succeeds. So an address that drops packets cannot use up the whole timeout.
func (c *Client) connect(ctx context.Context, r Request, files *tlsFiles) (*connection, *Error) {
	addresses := r.Addresses
	if len(addresses) == 0 {
		return nil, &Error{Reason: reason.NoAddress, Err: errors.New("no address to try")}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	headStart := min(maxHeadStart, time.Until(r.Deadline)/time.Duration(len(addresses)+1))

	attempts := make(chan attempt)
	var won *connection
	failures := make([]*Error, len(addresses))
	for started, pending := 0, 0; pending > 0 || won == nil && started < len(addresses); {
		var slow <-chan time.Time
		if won == nil && started < len(addresses) {
			go func(index int) { attempts <- c.try(ctx, r, index, files) }(started)
			started++
			pending++
			slow = time.After(headStart)
		}
		select {
		case <-slow:
		case result := <-attempts:
			pending--
			switch {
			case result.err != nil:
				failures[result.index] = result.err
			case won != nil:
				result.conn.close()
			default:
				won = result.conn
				cancel()
			}
		}
	}
	if won == nil {
		return nil, mostUseful(failures)
	}
	return won, nil
}

// try connects to one of a request's addresses.
func (c *Client) try(ctx context.Context, r Request, index int, files *tlsFiles) (result attempt) {
	err := panics.Contain("connecting to a kubelet", func() { result = c.open(ctx, r.Addresses[index], r.Node, files) })
	if err != nil {
		result.err = &Error{Reason: reason.InternalError, Err: err}
	}
	result.index = index
	return result
}

// mostUseful chooses the failure to report. It prefers a failure of this server itself, and then one at an address
// where something answered. Otherwise it joins all failures, in the order of the addresses.
func mostUseful(failures []*Error) *Error {
	for _, why := range []reason.Reason{
		reason.InternalError, reason.OutOfResources, reason.NoCredentials,
		reason.ReachedSelf, reason.CertificateNotTrusted, reason.NoServingCertificate, reason.Unauthorized,
	} {
		i := slices.IndexFunc(failures, func(e *Error) bool { return e.Reason == why })
		if i >= 0 {
			return failures[i]
		}
	}
	all := failures[0].Err
	for _, failure := range failures[1:] {
		all = fmt.Errorf("%w; %w", all, failure.Err)
	}
	return &Error{Reason: reason.KubeletUnreachable, Err: all}
}

func (c *Client) open(ctx context.Context, address Address, node string, files *tlsFiles) attempt {
	via, err := c.proxy(&http.Request{URL: &url.URL{Scheme: c.scheme(), Host: address.String()}})
	if err != nil {
		return attempt{err: &Error{Reason: reason.KubeletUnreachable, Err: fmt.Errorf("choosing a proxy: %w", err)}}
	}
	transport := &http.Transport{
		Proxy: http.ProxyURL(via), DialContext: c.dial, TLSClientConfig: c.tlsConfig(address, node, files),
		MaxResponseHeaderBytes: maxHeaderBytes, ReadBufferSize: readBuffer, WriteBufferSize: writeBuffer,
	}
	if via != nil && via.Scheme == "https" {
		// As in client-go, the proxy is verified against the same CA as the server behind it.
		proxy := &tls.Dialer{Config: &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: files.roots}}
		transport.DialTLSContext = proxy.DialContext
	}
	conn, err := transport.NewClientConn(ctx, c.scheme(), address.String())
	if err != nil {
		why := classify(err, reason.KubeletUnreachable).Reason
		return attempt{err: &Error{Reason: why, Err: fmt.Errorf("connecting to %s: %w", address, err)}}
	}
	return attempt{conn: &connection{ClientConn: conn, address: address, files: files}}
}

func (c *Client) scheme() string {
	if c.config.PlainHTTP {
		return "http"
	}
	return "https"
}

func (c *Client) tlsConfig(address Address, node string, files *tlsFiles) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		// HTTP/2 would take a third more memory, and 50% more CPU.
		NextProtos: []string{"http/1.1"},
		// The standard check accepts only one name, and we accept the address or the node's name. So the certificate is
		// verified in VerifyConnection below.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			chain := state.PeerCertificates
			if c.config.IsSelf != nil && len(chain) > 0 && c.config.IsSelf(address.Port, chain[0].Raw) {
				return &Error{Reason: reason.ReachedSelf, Err: errors.New("the certificate is metrics-server's own")}
			}
			if c.config.InsecureTLS {
				return nil
			}
			if err := files.verify(chain, address.Host, node); err != nil {
				return &Error{Reason: reason.CertificateNotTrusted, Err: err}
			}
			return nil
		},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return c.trust.clientCertificate(files)
		},
	}
}
