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

	"github.com/metricsserver/metrics-server/internal/mainpath/kubelet"
	"github.com/metricsserver/metrics-server/internal/operation/connections"
	"github.com/metricsserver/metrics-server/internal/operation/self"
	"github.com/metricsserver/metrics-server/internal/operation/servingcert"
	"github.com/metricsserver/metrics-server/pkg/api"
)

// Config is the options, and all that they call for outside the process: files are read, clients are made, and the port
// is open. It can be used for one call of New.
type Config struct {
	options *Options
	version string
	// namespace has the Secret, the Leases and the ServiceAccount for kubelets, unless their flags name another.
	namespace string

	cluster *rest.Config
	client  kubernetes.Interface
	// informers stays empty unless priority and fairness is on.
	informers informers.SharedInformerFactory
	kubelets  *kubelet.Client
	generic   *genericapiserver.Config
	listener  *connections.Listener

	// These two are nil unless their flags are set.
	tokens *kubelet.Tokens
	tls    *servingcert.Keeper
}

// Config turns parsed options into a configuration.
func (o *Options) Config(version string) (*Config, error) {
	cluster, err := clusterConfig(o.kubeconfig)
	if err != nil {
		return nil, err
	}
	cluster.UserAgent = "metrics-server/" + version
	client, err := kubernetes.NewForConfig(cluster)
	if err != nil {
		return nil, fmt.Errorf("creating the client for kube-apiserver: %w", err)
	}
	c := &Config{
		options:   o,
		version:   version,
		namespace: o.ownNamespace(),
		cluster:   cluster,
		client:    client,
		informers: informers.NewSharedInformerFactory(client, 0),
		generic:   api.GenericConfig(version, extraTypes()),
	}
	if err := o.applyKubeletClient(c); err != nil {
		return nil, err
	}
	// This must be read before applyGeneric, in which the library sets --tls-cert-file to its self-signed certificate.
	keepsCertificate := o.keepsCertificate()
	if err := o.applyGeneric(c); err != nil {
		return nil, err
	}
	if keepsCertificate {
		err = o.applyServingCertificate(c, c.namespace)
	}
	return c, err
}

func (o *Options) ownNamespace() string {
	if o.kubeconfig != "" {
		return metav1.NamespaceSystem
	}
	return cmp.Or(self.Namespace(), metav1.NamespaceDefault)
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

// applyKubeletClient sets up the client for kubelets, and its tokens.
func (o *Options) applyKubeletClient(c *Config) (err error) {
	k := &o.kubelet
	if k.account.IsSet() && !k.plainHTTP {
		c.tokens = kubelet.TokensOf(c.client, cmp.Or(k.account.Namespace, c.namespace), k.account.Name)
	}
	c.kubelets, err = kubelet.NewClient(kubelet.Config{
		REST:        c.cluster,
		Tokens:      c.tokens,
		CAFile:      k.caFile,
		CertFile:    k.certFile,
		KeyFile:     k.keyFile,
		InsecureTLS: k.insecureTLS,
		PlainHTTP:   k.plainHTTP,
		IsSelf: func(port int, certificate []byte) bool {
			return port == o.serving.BindPort && servesCertificate(c.generic.SecureServing, certificate)
		},
	})
	return err
}

// servesCertificate reports whether a certificate is this server's own. If a kubelet shows it, we have connected to
// ourselves.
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
	c.listener = connections.NewListener(config.SecureServing.Listener)
	config.SecureServing.Listener = c.listener
	config.Authorization.Authorizer = api.BroadestFirst{Authorizer: config.Authorization.Authorizer}
	return nil
}
