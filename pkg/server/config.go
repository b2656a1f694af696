package server

import (
	"cmp"
	"fmt"
	"net"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/kubelet"
	"github.com/metricsserver/metrics-server/internal/throttling"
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
	kubelets  *kubelet.Client
	leases    *leases
	// These two are nil unless their flags are set.
	tokens *kubelet.Tokens
	tls    *tlsKeeper
	// New connects these two to the other parts.
	scraper scraper.Config
	api     api.Config
}

// Config turns parsed options into a configuration.
func (o *Options) Config(version string) (*Config, error) {
	k := &o.kubelet
	c := &Config{
		version:   version,
		generic:   api.GenericConfig(version),
		inventory: inventory.Options{NodeSelector: k.selector.selector, Claims: o.customMetrics},
		api:       api.Config{EphemeralStorage: o.ephemeralStorage, CustomMetrics: o.customMetrics, ExternalMetrics: o.externalMetrics, Watch: o.watch},
	}
	if o.throttling {
		c.api.Throttling = throttling.NewStore(o.resolution)
	}
	var err error
	if c.cluster, err = clusterConfig(o.kubeconfig); err != nil {
		return nil, err
	}
	c.cluster.UserAgent = "metrics-server/" + version
	if c.client, err = kubernetes.NewForConfig(c.cluster); err != nil {
		return nil, fmt.Errorf("creating the client for kube-apiserver: %w", err)
	}
	if c.leases, err = o.leases(c.cluster); err != nil {
		return nil, err
	}
	c.informers = informers.NewSharedInformerFactory(c.client, 0)
	if k.account.isSet() {
		c.tokens = tokensOf(c.client, k.account)
	}
	if err = o.applyScraping(c); err != nil {
		return nil, err
	}
	if err = o.applyGeneric(c); err == nil && o.tlsSecret.isSet() {
		c.tls, err = o.newTLSKeeper(c)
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

func (o *Options) leases(cluster *rest.Config) (*leases, error) {
	namespace := o.leaseNamespace
	if namespace == "" && o.kubeconfig == "" {
		// With no kubeconfig to load, this gives the pod's namespace.
		var err error
		if namespace, _, err = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{}, &clientcmd.ConfigOverrides{}).Namespace(); err != nil {
			return nil, fmt.Errorf("finding the pod's namespace, for want of --lease-namespace: %w", err)
		}
	}
	client, err := coordinationv1client.NewForConfig(cluster)
	if err != nil {
		return nil, fmt.Errorf("creating the client for Leases: %w", err)
	}
	_, duration := leaseTiming(o.resolution)
	return newLeases(client.Leases(cmp.Or(namespace, metav1.NamespaceSystem)), o.leaseName, o.kubelet.selector.String(), duration), nil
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
		{"secure serving", func() error { return o.serving.ApplyTo(&config.SecureServing, &config.LoopbackClientConfig) }},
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
	config.SecureServing.Listener = stallListener{config.SecureServing.Listener}
	config.Authorization.Authorizer = broadestFirst{config.Authorization.Authorizer}
	return nil
}
