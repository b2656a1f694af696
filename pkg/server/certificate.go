package server

import (
	"cmp"
	"context"
	"fmt"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/metricsserver/metrics-server/internal/operation/servingcert"
)

// keepsCertificate gives way to a file, since the plain install has --tls-secret and a user may add one.
func (o *Options) keepsCertificate() bool {
	return o.tlsSecret.IsSet() && o.serving.ServerCert.CertKey.CertFile == ""
}

// applyServingCertificate takes the place of the library's self-signed certificate.
func (o *Options) applyServingCertificate(c *Config, namespace string) error {
	cluster := rest.CopyConfig(c.cluster)
	cluster.QPS, cluster.Burst = 20, 40
	client, err := dynamic.NewForConfig(cluster)
	if err != nil {
		return fmt.Errorf("creating the client for the serving certificate: %w", err)
	}
	var extra []string
	if o.customMetrics {
		extra = append(extra, "v1beta1.custom.metrics.k8s.io", "v1beta2.custom.metrics.k8s.io")
	}
	if o.externalMetrics {
		extra = append(extra, "v1beta1.external.metrics.k8s.io")
	}
	c.tls = servingcert.New(servingcert.Config{
		Client: client, Namespace: cmp.Or(o.tlsSecret.Namespace, namespace), Secret: o.tlsSecret.Name,
		Service: o.serviceName, ExtraAPIServices: extra, Initial: c.generic.SecureServing.Cert,
		RequestAPI: func(ctx context.Context, path string) error {
			return c.client.Discovery().RESTClient().Get().AbsPath(path).MaxRetries(0).Do(ctx).Error()
		},
	})
	c.generic.SecureServing.Cert = c.tls.Certificate()
	return nil
}

// addCertificate adds the serving certificate's metrics, and its keeper if --tls-secret asks for one.
func (s *Server) addCertificate(c *Config) error {
	err := s.registerer.Register(servingcert.NewExpiryCollector(c.generic.SecureServing.Cert))
	if err != nil || c.tls == nil {
		return err
	}
	s.prerequisites = append(s.prerequisites, prerequisite{name: "tls-secret", check: c.tls.Check})
	s.untilExit = append(s.untilExit, c.tls.Run)
	return s.registerer.Register(c.tls.SecretMissingCollector())
}
