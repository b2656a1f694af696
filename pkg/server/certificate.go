package server

import (
	"bytes"
	"encoding/pem"
	"net"
	"sync/atomic"

	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	genericoptions "k8s.io/apiserver/pkg/server/options"
)

// ensureCertificate makes a self-signed certificate if none was given or kept.
func ensureCertificate(serving *genericoptions.SecureServingOptionsWithLoopback) error {
	return serving.MaybeDefaultWithSelfSignedCerts("localhost", nil, []net.IP{net.IPv4(127, 0, 0, 1)})
}

// ownCertificate recognizes this server from the far side of a handshake.
type ownCertificate struct {
	port int
	// content is nil until the server is set up.
	content atomic.Pointer[dynamiccertificates.CertKeyContentProvider]
}

func (o *ownCertificate) matches(port int, certificate []byte) bool {
	content := o.content.Load()
	if port != o.port || content == nil || *content == nil {
		return false
	}
	chain, _ := (*content).CurrentCertKeyContent()
	leaf, _ := pem.Decode(chain)
	return leaf != nil && bytes.Equal(leaf.Bytes, certificate)
}
