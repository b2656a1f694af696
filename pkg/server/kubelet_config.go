package server

import (
	"bytes"
	"encoding/pem"
	"os"

	genericapiserver "k8s.io/apiserver/pkg/server"

	"github.com/metricsserver/metrics-server/internal/kubelet"
	"github.com/metricsserver/metrics-server/pkg/scraper"
)

// applyScraping sets up how kubelets are reached, and what they are asked for.
func (o *Options) applyScraping(c *Config) (err error) {
	k := &o.kubelet
	c.scraper = scraper.Config{
		Resolution: o.resolution, Timeout: k.timeout, Source: scraper.Source(k.source), Self: self(k.nodeName),
		AddressTypes: k.nodeAddressTypes(), Port: k.port, UseNodeStatusPort: k.useNodeStatusPort,
		EphemeralStorage: o.ephemeralStorage, CustomMetrics: o.customMetrics || o.externalMetrics,
	}
	c.kubelets, err = kubelet.NewClient(kubelet.Config{
		REST: c.cluster, Tokens: c.tokens, CAFile: k.caFile, CertFile: k.certFile, KeyFile: k.keyFile,
		InsecureTLS: k.insecureTLS, PlainHTTP: k.plainHTTP,
		IsSelf: func(port int, certificate []byte) bool {
			return port == o.serving.BindPort && servesCertificate(c.generic.SecureServing, certificate)
		},
	})
	return err
}

// self gives what is there. What is missing costs only the knowledge of the server's zone.
func self(nodeName string) scraper.Self {
	hostname, _ := os.Hostname()
	namespace, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	return scraper.Self{NodeName: nodeName, Namespace: string(namespace), Hostname: hostname}
}

// servesCertificate recognizes this server from the far side of a handshake.
func servesCertificate(server *genericapiserver.SecureServingInfo, certificate []byte) bool {
	if server.Cert == nil {
		return false
	}
	chain, _ := server.Cert.CurrentCertKeyContent()
	leaf, _ := pem.Decode(chain)
	return leaf != nil && bytes.Equal(leaf.Bytes, certificate)
}
