package simkubelet

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// Options configure a fleet.
type Options struct {
	// Certificate issues a node's serving certificate. See [Authority.Issue].
	Certificate func(node string, ip net.IP) (tls.Certificate, error)
	// Check judges each request's credentials. See [BearerToken] and [Review].
	Check Check
	// SampleInterval is the least time between two samples of a cgroup; the most is
	// twice that. The default is a real kubelet's 10 s.
	SampleInterval time.Duration
	// AddressPerNode gives each node an address in 127.0.0.0/8, all on one port, at
	// the cost of one open file in all. It needs Linux. Otherwise each node has a
	// port on 127.0.0.1.
	AddressPerNode bool
	// Listen, if set, gives each node its listener in place of a port on 127.0.0.1.
	Listen func() (net.Listener, error)
}

// Fleet is a set of simulated kubelets. It is safe for concurrent use.
type Fleet struct {
	options          Options
	server           *http.Server
	tlsConfig        *tls.Config
	shared           net.Listener // nil without AddressPerNode
	untrusted        *Authority
	serving          sync.WaitGroup
	scratch          sync.Pool
	responses, bytes atomic.Uint64

	mu        sync.Mutex
	byName    map[string]*Node
	byAddress map[netip.AddrPort]*Node
	lastIP    netip.Addr
}

// nodeKey is the context key of the node that a connection reached.
type nodeKey struct{}

// Start returns a fleet with no nodes. The caller must close it.
func Start(options Options) (*Fleet, error) {
	if options.Certificate == nil || options.Check == nil {
		return nil, errors.New("simulated kubelets need a certificate source and a credential check")
	}
	if options.SampleInterval < 0 {
		return nil, fmt.Errorf("the sample interval %s is negative", options.SampleInterval)
	}
	options.SampleInterval = cmp.Or(options.SampleInterval, 10*time.Second)
	if options.Listen == nil {
		options.Listen = func() (net.Listener, error) { return net.Listen("tcp4", "127.0.0.1:0") }
	}
	untrusted, err := NewAuthority()
	if err != nil {
		return nil, err
	}
	f := &Fleet{
		options: options, untrusted: untrusted, lastIP: netip.AddrFrom4([4]byte{127, 1, 0, 0}),
		byName: map[string]*Node{}, byAddress: map[netip.AddrPort]*Node{},
	}
	f.scratch.New = func() any { return new(scratch) }
	f.server = &http.Server{
		Handler:     http.HandlerFunc(f.serveHTTP),
		IdleTimeout: 90 * time.Second,
		ErrorLog:    log.New(io.Discard, "", 0), // failed handshakes are part of the job
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, nodeKey{}, c.(*tls.Conn).NetConn().(*connection).node)
		},
	}
	f.tlsConfig = &tls.Config{
		NextProtos:     []string{"h2", "http/1.1"},
		ClientAuth:     tls.RequestClientCert,
		GetCertificate: f.certificateFor,
		// A resumed session would outlive a change of certificate.
		SessionTicketsDisabled: true,
	}
	if options.AddressPerNode {
		f.shared, err = listenOnAllLoopback()
		if err != nil {
			return nil, fmt.Errorf("listening for simulated kubelets: %w", err)
		}
		f.serve(f.shared)
	}
	return f, nil
}

func (f *Fleet) serve(l net.Listener) {
	secured := tls.NewListener(nodeListener{l, f}, f.tlsConfig)
	// Serve retries what can be retried, and so ends only with its listener.
	f.serving.Go(func() { _ = f.server.Serve(secured) })
}

func (f *Fleet) certificateFor(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	node := hello.Conn.(*connection).node
	switch node.Fault() {
	case SelfSigned:
		certificate, err := f.untrusted.Issue(node.name, nil)
		return &certificate, err
	case NoCertificate:
		// crypto/tls turns this into the alert, as it does in a kubelet.
		return nil, errors.New("no serving certificate available for the kubelet")
	default:
		return &node.certificate, nil
	}
}

// AddNode starts a kubelet.
func (f *Fleet) AddNode(spec NodeSpec) (*Node, error) {
	node := newNode(spec, f.options.SampleInterval)
	f.mu.Lock()
	defer f.mu.Unlock()
	if spec.Name == "" || f.byName[spec.Name] != nil {
		return nil, fmt.Errorf("the node name %q is empty or taken", spec.Name)
	}
	ip := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	if f.shared != nil {
		f.lastIP = f.lastIP.Next()
		ip = f.lastIP
	}
	var err error
	node.certificate, err = f.options.Certificate(spec.Name, ip.AsSlice())
	if err != nil {
		return nil, fmt.Errorf("issuing the certificate of node %s: %w", spec.Name, err)
	}
	if f.shared == nil {
		node.listener, err = f.options.Listen()
		if err != nil {
			return nil, fmt.Errorf("listening for node %s: %w", spec.Name, err)
		}
		f.serve(node.listener)
	}
	node.address = netip.AddrPortFrom(ip, addressOf(cmp.Or(f.shared, node.listener).Addr()).Port())
	f.byName[node.name], f.byAddress[node.address] = node, node
	return node, nil
}

// Node returns the named node, or nil.
func (f *Fleet) Node(name string) *Node {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.byName[name]
}

// RemoveNode stops the named kubelet, if there is one.
func (f *Fleet) RemoveNode(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	node := f.byName[name]
	if node == nil {
		return
	}
	delete(f.byName, name)
	delete(f.byAddress, node.address)
	if node.listener != nil {
		_ = node.listener.Close()
	}
	node.SetFault(Down)
}

// Traffic returns how many responses with statistics the fleet has sent, and the
// bytes in their bodies after compression.
func (f *Fleet) Traffic() (responses, bytes uint64) { return f.responses.Load(), f.bytes.Load() }

// Close stops all kubelets and drops their connections.
func (f *Fleet) Close() {
	_ = f.server.Close() // it can only fail to close a listener, and none is used again
	f.serving.Wait()
}
