package server

import (
	"crypto/x509"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/group"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
)

const (
	proofLifetime = 10 * time.Second
	maxProofs     = 64
)

// frontProxy authenticates the aggregator's requests without checking the
// signature of its certificate again for each, which is a seventh of the cost of an
// HPA query. It leaves every other request, and every refusal, to the library.
type frontProxy struct {
	config           *authenticatorfactory.RequestHeaderConfig
	headers, library authenticator.Request
	proofs           *cache.LRUExpireCache
}

// proof says that a connection's certificate verified against an authority. Both
// are compared by identity, so a new connection or authority is verified anew.
type proof struct {
	leaf  *x509.Certificate
	roots *x509.CertPool
}

func rememberFrontProxy(config *authenticatorfactory.RequestHeaderConfig, library authenticator.Request) authenticator.Request {
	if config == nil {
		return library
	}
	headers := headerrequest.NewDynamic(config.UsernameHeaders, config.UIDHeaders, config.GroupHeaders, config.ExtraHeaderPrefixes)
	return &frontProxy{config: config, headers: group.NewAuthenticatedGroupAdder(headers), library: library, proofs: cache.NewLRUExpireCache(maxProofs)}
}

func (f *frontProxy) AuthenticateRequest(request *http.Request) (*authenticator.Response, bool, error) {
	if request.TLS != nil && len(request.TLS.PeerCertificates) > 0 && f.trusts(request.TLS.PeerCertificates) {
		if response, ok, err := f.headers.AuthenticateRequest(request); ok {
			return response, ok, err
		}
	}
	return f.library.AuthenticateRequest(request)
}

func (f *frontProxy) trusts(presented []*x509.Certificate) bool {
	leaf, names := presented[0], f.config.AllowedClientNames.Value()
	options, loaded := f.config.CAContentProvider.VerifyOptions()
	if !loaded || len(names) > 0 && !slices.Contains(names, leaf.Subject.CommonName) {
		return false
	}
	key := proof{leaf, options.Roots}
	if _, proven := f.proofs.Get(key); proven {
		return true
	}
	options.Intermediates = x509.NewCertPool()
	for _, intermediate := range presented[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	chains, err := leaf.Verify(options)
	if err != nil {
		return false
	}
	lifetime := proofLifetime
	for _, certificate := range chains[0] {
		lifetime = min(lifetime, time.Until(certificate.NotAfter))
	}
	f.proofs.Add(key, struct{}{}, lifetime)
	return true
}
