package kubelet

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"

	"github.com/klauspost/compress/gzip"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

// Config says how to reach kubelets.
type Config struct {
	// REST supplies credentials, the proxy, and the CA unless CAFile is set.
	REST                      *rest.Config
	CAFile, CertFile, KeyFile string
	// Tokens, if set, is used in place of all credentials in REST.
	Tokens *Tokens
	// InsecureTLS accepts any certificate.
	InsecureTLS bool
	// PlainHTTP uses neither TLS nor credentials.
	PlainHTTP bool
	// IsSelf, if set, reports whether a port and certificate are this server's own.
	IsSelf func(port int, certificate []byte) bool
}

// Client fetches from any number of kubelets. It is safe for concurrent use.
type Client struct {
	config Config
	// transport adds credentials, and then calls send.
	transport   http.RoundTripper
	dial        func(ctx context.Context, network, address string) (net.Conn, error)
	proxy       func(*http.Request) (*url.URL, error)
	trust       *trust
	gzipReaders sync.Pool

	mu sync.Mutex
	// connections holds at most one for each node, by its name.
	connections map[string]*connection
}

// NewClient fails if a CA, certificate or token cannot be loaded.
func NewClient(config Config) (*Client, error) {
	base, err := credentialsFor(config).TransportConfig()
	if err != nil {
		return nil, fmt.Errorf("preparing kubelet credentials: %w", err)
	}
	c := &Client{config: config, proxy: http.ProxyFromEnvironment, connections: map[string]*connection{}}
	c.gzipReaders.New = func() any { return new(gzip.Reader) }
	// Every request has a deadline, so keep-alive probes would only add packets.
	c.dial = (&net.Dialer{KeepAlive: -1}).DialContext
	if base.DialHolder != nil {
		c.dial = base.DialHolder.Dial
	}
	if base.Proxy != nil {
		c.proxy = base.Proxy
	}
	c.trust, err = newTrust(base.TLS)
	if err != nil {
		return nil, err
	}
	if base.BearerTokenFile != "" {
		// Unlike the default wrapper, this one reads the file again after a 401.
		tokens := transport.NewCachedFileTokenSource(base.BearerTokenFile)
		if _, err := tokens.Token(); err != nil {
			return nil, fmt.Errorf("reading the token for kubelets: %w", err)
		}
		base.BearerToken, base.BearerTokenFile = "", ""
		base.Wrap(transport.ResettableTokenSourceWrapTransport(tokens))
	}
	if config.Tokens != nil {
		base.Wrap(func(next http.RoundTripper) http.RoundTripper { return tokenTransport{config.Tokens, next} })
	}
	c.transport, err = transport.HTTPWrappersForConfig(base, sender{c})
	if err != nil {
		return nil, fmt.Errorf("preparing kubelet credentials: %w", err)
	}
	return c, nil
}

func credentialsFor(config Config) *rest.Config {
	if config.PlainHTTP {
		return &rest.Config{UserAgent: config.REST.UserAgent, Proxy: config.REST.Proxy, Dial: config.REST.Dial}
	}
	credentials := rest.CopyConfig(config.REST)
	if config.Tokens != nil {
		credentials = rest.AnonymousClientConfig(config.REST)
	}
	if config.CAFile != "" || config.InsecureTLS {
		credentials.CAFile, credentials.CAData = config.CAFile, nil
	}
	if config.CertFile != "" {
		credentials.CertFile, credentials.CertData = config.CertFile, nil
		credentials.KeyFile, credentials.KeyData = config.KeyFile, nil
	}
	return credentials
}
