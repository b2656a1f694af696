package kubelet

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/metricsserver/metrics-server/internal/panics"
	"github.com/metricsserver/metrics-server/internal/reason"
)

// maxHeadStart is the longest that one address is tried alone.
const maxHeadStart = 2 * time.Second

// Address is a place where a kubelet may listen.
type Address struct {
	Host string
	Port int
}

func (a Address) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(a.Port)) }

type connection struct {
	net.Conn
	// socket is beneath TLS. Closing it never waits for the peer.
	socket      net.Conn
	address     Address
	files       *tlsFiles
	certificate Validity
}

func (c *connection) abort() { _ = c.socket.Close() }

type attempt struct {
	conn *connection
	err  *Error
}

// connect tries the addresses in order.
// The next is started when one fails or is slow, and the first to succeed wins,
// so that neither a black hole nor a slow handshake uses up the timeout.
func (c *Client) connect(ctx context.Context, r Request, files *tlsFiles) (*connection, *Error) {
	addresses := r.Addresses
	if len(addresses) == 0 {
		return nil, &Error{Reason: reason.NoAddress, Err: errors.New("no address to try")}
	}
	ctx, cancel := context.WithDeadline(ctx, r.Deadline)
	defer cancel()
	headStart := min(maxHeadStart, time.Until(r.Deadline)/time.Duration(len(addresses)+1))

	attempts := make(chan attempt)
	var won *connection
	var failures []*Error
	for pending := 0; pending > 0 || len(addresses) > 0; {
		var slow <-chan time.Time
		if len(addresses) > 0 {
			go func(address Address) {
				if err := panics.Contain("connecting to a kubelet", func() { attempts <- c.open(ctx, address, r.Node, files) }); err != nil {
					attempts <- attempt{err: &Error{Reason: reason.InternalError, Err: err}}
				}
			}(addresses[0])
			pending, addresses, slow = pending+1, addresses[1:], time.After(headStart)
		}
		select {
		case <-slow:
		case result := <-attempts:
			pending--
			switch {
			case result.err != nil:
				failures = append(failures, result.err)
			case won != nil:
				result.conn.abort()
			default:
				won, addresses = result.conn, nil
				cancel()
			}
		}
	}
	if won == nil {
		return nil, mostTelling(failures)
	}
	return won, nil
}

// mostTelling prefers a failure of our own, and then one at an address where something answered.
func mostTelling(failures []*Error) *Error {
	for _, why := range []reason.Reason{
		reason.InternalError, reason.OutOfResources, reason.NoCredentials,
		reason.ReachedSelf, reason.CertificateNotTrusted, reason.NoServingCertificate, reason.Unauthorized,
	} {
		if i := slices.IndexFunc(failures, func(e *Error) bool { return e.Reason == why }); i >= 0 {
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
	socket, err := c.dialThroughProxy(ctx, address)
	if err != nil {
		return attempt{err: &Error{Reason: classify(err, reason.KubeletUnreachable).Reason, Err: err}}
	}
	conn := &connection{Conn: socket, socket: socket, address: address, files: files}
	if c.config.PlainHTTP {
		return attempt{conn: conn}
	}
	secured := tls.Client(&recordConn{Conn: socket}, c.tlsConfig(address, node, files))
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		why := classify(err, reason.KubeletUnreachable).Reason
		return attempt{err: &Error{Reason: why, Err: fmt.Errorf("TLS handshake with %s: %w", address, err)}}
	}
	if conn.Conn = secured; !c.config.InsecureTLS {
		leaf := secured.ConnectionState().PeerCertificates[0]
		conn.certificate = Validity{leaf.NotBefore, leaf.NotAfter}
	}
	return attempt{conn: conn}
}

func (c *Client) tlsConfig(address Address, node string, files *tlsFiles) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		ServerName: address.Host,
		NextProtos: []string{"http/1.1"},
		// The standard check takes one name only, so VerifyConnection does it instead.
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
