package servingcert

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
)

// SecretMissingCollector reports whether the Secret was missing when this replica last looked.
func (k *Keeper) SecretMissingCollector() prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "metrics_server_tls_secret_missing",
		Help: "1 if the Secret of --tls-secret does not exist. Running replicas serve on, but no new one turns ready.",
	}, func() float64 {
		if k.secretMissing.Load() {
			return 1
		}
		return 0
	})
}

// NewExpiryCollector reports when the served certificate expires. It reports nothing for a certificate that names no
// Service, such as the self-signed one, since kube-apiserver cannot be verifying that.
func NewExpiryCollector(served dynamiccertificates.CertKeyContentProvider) prometheus.Collector {
	description := prometheus.NewDesc("metrics_server_tls_certificate_expiration_timestamp_seconds",
		"When the serving certificate expires, in seconds since 1970.", nil, nil)
	return expiryCollector{served: served, description: description}
}

type expiryCollector struct {
	served      dynamiccertificates.CertKeyContentProvider
	description *prometheus.Desc
}

func (c expiryCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- c.description
}

func (c expiryCollector) Collect(metrics chan<- prometheus.Metric) {
	certificate, _ := c.served.CurrentCertKeyContent()
	chain := certificatesIn(certificate)
	namesService := func(name string) bool { return strings.HasSuffix(name, ".svc") }
	if len(chain) > 0 && slices.ContainsFunc(chain[0].DNSNames, namesService) {
		metrics <- prometheus.MustNewConstMetric(c.description, prometheus.GaugeValue,
			float64(chain[0].NotAfter.Unix()))
	}
}
