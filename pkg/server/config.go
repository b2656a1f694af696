package server

import (
	"bytes"
	"cmp"
	"encoding/pem"
	"fmt"
	"net"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/metricsserver/metrics-server/internal/connections"
	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/kubelet"
	"github.com/metricsserver/metrics-server/internal/readiness"
	"github.com/metricsserver/metrics-server/internal/self"
	"github.com/metricsserver/metrics-server/internal/servingcert"
	"github.com/metricsserver/metrics-server/pkg/api"
	"github.com/metricsserver/metrics-server/pkg/scraper"
)

// Config is what the options mean: files are read, the port is bound, and each part
// has its settings. It serves for one call of New.
type Config struct {
	version string
	cluster *rest.Config
	client  kubernetes.Interface
	// informers stays empty unless priority and fairness is on.
	informers informers.SharedInformerFactory
	generic   *genericapiserver.Config

	inventory inventory.Options
	// These two are nil unless their flags are set.
	tokens *kubelet.Tokens
	tls    *servingcert.Keeper
	// New connects these three to the other parts.
	readiness readiness.Config
	scraper   scraper.Config
	api       api.Config
}

// Config turns parsed options into a configuration.
func (o *Options) Config(version string) (*Config, error) {
	k := &o.kubelet
	c := &Config{
		version:   version,
		generic:   api.GenericConfig(version),
		inventory: inventory.Options{NodeSelector: k.selector.selector},
	}
	o.applyExtras(c)
	var err error
	if c.cluster, err = clusterConfig(o.kubeconfig); err != nil {
		return nil, err
	}
	c.cluster.UserAgent = "metrics-server/" + version
	if c.client, err = kubernetes.NewForConfig(c.cluster); err != nil {
		return nil, fmt.Errorf("creating the client for kube-apiserver: %w", err)
	}
	// The Secret, the Leases and the account for kubelets are here, unless their flags say otherwise.
	namespace := metav1.NamespaceSystem
	if o.kubeconfig == "" {
		namespace = cmp.Or(self.Namespace(), metav1.NamespaceDefault)
	}
	if c.readiness, err = o.readinessConfig(c.cluster, namespace); err != nil {
		return nil, err
	}
	c.informers = informers.NewSharedInformerFactory(c.client, 0)
	if k.account.IsSet() && !k.plainHTTP {
		c.tokens = kubelet.TokensOf(c.client, cmp.Or(k.account.Namespace, namespace), k.account.Name)
	}
	if err = o.applyScraping(c); err != nil {
		return nil, err
	}
	// Asked first, since the library names its self-signed certificate as if by --tls-cert-file.
	keepsCertificate := o.keepsCertificate()
	if err = o.applyGeneric(c); err == nil && keepsCertificate {
		err = o.applyServingCertificate(c, namespace)
	}
	return c, err
}

func clusterConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if err != nil {
			return nil, fmt.Errorf("no --kubeconfig was given, and the in-cluster configuration is unusable: %w", err)
		}
		return config, nil
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("loading --kubeconfig: %w", err)
	}
	return config, nil
}

// applyScraping sets up how kubelets are reached, and what they are asked for.
func (o *Options) applyScraping(c *Config) (err error) {
	k := &o.kubelet
	c.scraper = scraper.Config{
		Resolution: o.resolution, Timeout: k.timeout, Source: scraper.Source(k.source),
		Self:         scraper.Self{NodeName: k.nodeName, Namespace: self.Namespace(), Hostname: self.Hostname()},
		AddressTypes: k.nodeAddressTypes(), Port: k.port, UseNodeStatusPort: k.useNodeStatusPort,
		HasExtras: o.needsFullSummary(),
	}
	c.scraper.Client, err = kubelet.NewClient(kubelet.Config{
		REST: c.cluster, Tokens: c.tokens, CAFile: k.caFile, CertFile: k.certFile, KeyFile: k.keyFile,
		InsecureTLS: k.insecureTLS, PlainHTTP: k.plainHTTP,
		IsSelf: func(port int, certificate []byte) bool {
			return port == o.serving.BindPort && servesCertificate(c.generic.SecureServing, certificate)
		},
	})
	return err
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

// applyGeneric sets up what every aggregated API server has. Authentication and
// authorization are delegated to kube-apiserver.
func (o *Options) applyGeneric(c *Config) error {
	config := c.generic
	for _, step := range []struct {
		what  string
		apply func() error
	}{
		{"the generic flags", func() error { return o.generic.ApplyTo(config) }},
		{"a self-signed certificate in --cert-dir", func() error {
			return o.serving.MaybeDefaultWithSelfSignedCerts("localhost", nil, []net.IP{net.IPv4(127, 0, 0, 1)})
		}},
		{"secure serving",
			func() error { return o.serving.ApplyTo(&config.SecureServing, &config.LoopbackClientConfig) }},
		{"authentication", func() error {
			return o.authentication.ApplyTo(&config.Authentication, config.SecureServing, config.OpenAPIConfig)
		}},
		{"authorization", func() error { return o.authorization.ApplyTo(&config.Authorization) }},
		{"audit", func() error { return o.audit.ApplyTo(config) }},
		{"features", func() error { return o.features.ApplyTo(config, c.client, c.informers) }},
	} {
		if err := step.apply(); err != nil {
			return fmt.Errorf("setting up %s: %w", step.what, err)
		}
	}
	config.EffectiveVersion = ownVersion{config.EffectiveVersion, c.version}
	listener := connections.NewListener(config.SecureServing.Listener)
	config.SecureServing.Listener, c.readiness.Withdrew = listener, listener.Drain
	config.Authorization.Authorizer = api.BroadestFirst{Authorizer: config.Authorization.Authorizer}
	return nil
}
