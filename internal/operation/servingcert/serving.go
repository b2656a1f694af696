package servingcert

import (
	"bytes"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/server/dynamiccertificates"
)

// servingCertificate is how the library learns of a new one. It is safe for concurrent use.
type servingCertificate struct {
	mu               sync.Mutex
	certificate, key []byte
	listeners        []dynamiccertificates.Listener
}

func (s *servingCertificate) Name() string { return "tls-secret" }

func (s *servingCertificate) AddListener(listener dynamiccertificates.Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, listener)
}

func (s *servingCertificate) CurrentCertKeyContent() (certificate, key []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.certificate, s.key
}

func (s *servingCertificate) set(certificate, key []byte) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if bytes.Equal(certificate, s.certificate) {
		return false
	}
	s.certificate, s.key = certificate, key
	for _, listener := range s.listeners {
		listener.Enqueue()
	}
	return true
}

func (s *servingCertificate) expiry() time.Time {
	certificate, _ := s.CurrentCertKeyContent()
	if chain := certificatesIn(certificate); len(chain) > 0 {
		return chain[0].NotAfter
	}
	return time.Time{}
}
