package server

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/component-base/metrics/legacyregistry"
	_ "k8s.io/component-base/metrics/prometheus/restclient" // for the rest_client_* metrics
	"k8s.io/klog/v2"

	"github.com/metricsserver/metrics-server/internal/cork"
	"github.com/metricsserver/metrics-server/internal/inventory"
	"github.com/metricsserver/metrics-server/internal/kubelet"
	"github.com/metricsserver/metrics-server/internal/memtune"
	"github.com/metricsserver/metrics-server/pkg/api"
	"github.com/metricsserver/metrics-server/pkg/scraper"
	"github.com/metricsserver/metrics-server/pkg/storage"
)

// parts is everything but the HTTP server.
type parts struct {
	cluster   *rest.Config
	client    kubernetes.Interface
	self      *ownCertificate
	inventory *inventory.Inventory
	scraper   *scraper.Scraper
	api       *api.API
	peer      *peerProbe
	readiness *readiness
}

func run(ctx context.Context, o *options, version string) error {
	p, err := newParts(o, version)
	if err != nil {
		return err
	}
	klog.InfoS("Starting metrics-server", "version", version, "resolution", o.resolution, "source", o.kubelet.source.String())

	// Scraping begins before the server is set up, and outlasts ctx, so that
	// answers stay current during the shutdown delay.
	serving, stopServing := context.WithCancelCause(ctx)
	defer stopServing(nil)
	background, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	defer running.Wait()
	defer stopBackground()
	for _, task := range []func(context.Context){memtune.Run, p.scraper.Run, p.api.Run, p.readiness.run} {
		running.Go(func() { task(background) })
	}
	running.Go(func() { stopServing(p.inventory.Run(background, p.cluster)) })

	server, err := newServer(serving, o, p, version)
	if err != nil {
		return err
	}
	if err := server.PrepareRun().RunWithContext(serving); err != nil || ctx.Err() != nil {
		return err
	}
	return context.Cause(serving)
}

func newParts(o *options, version string) (*parts, error) {
	p := &parts{self: &ownCertificate{port: o.serving.BindPort}}
	var err error
	if p.cluster, err = clusterConfig(o.kubeconfig); err != nil {
		return nil, err
	}
	p.cluster.UserAgent = "metrics-server/" + version
	if p.client, err = kubernetes.NewForConfig(p.cluster); err != nil {
		return nil, fmt.Errorf("creating the client for kube-apiserver: %w", err)
	}
	k := &o.kubelet
	kubelets, err := kubelet.NewClient(kubelet.Config{
		REST: p.cluster, CAFile: k.caFile, CertFile: k.certFile, KeyFile: k.keyFile,
		InsecureTLS: k.insecureTLS, PlainHTTP: k.plainHTTP, IsSelf: p.self.matches,
	})
	if err != nil {
		return nil, err
	}

	p.inventory = inventory.New(inventory.Options{NodeSelector: k.selector.selector, Claims: o.customMetrics})
	store, registerer := storage.New(o.resolution), legacyregistry.Registerer()
	if p.api, err = api.New(api.Config{
		Inventory: p.inventory, Store: store, Registerer: registerer,
		EphemeralStorage: o.ephemeralStorage, CustomMetrics: o.customMetrics, Watch: o.watch,
	}); err != nil {
		return nil, err
	}
	if p.scraper, err = scraper.New(scraper.Config{
		Inventory: p.inventory, Store: store, Client: kubelets, Registerer: registerer,
		Resolution: o.resolution, Timeout: k.timeout, Source: scraper.Source(k.source),
		AddressTypes: k.nodeAddressTypes(), Port: k.port, UseNodeStatusPort: k.useNodeStatusPort,
		EphemeralStorage: o.ephemeralStorage, CustomMetrics: o.customMetrics, Published: p.api.NodeChanged,
	}); err != nil {
		return nil, err
	}
	p.peer = newPeerProbe(p.client.Discovery().RESTClient())
	p.readiness = &readiness{
		synced: p.inventory.Synced, progress: p.scraper.Progress, peerServing: p.peer.serving,
		hasNodes: func() bool { return len(p.inventory.Nodes()) > 0 },
	}
	return p, nil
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

func newServer(serving context.Context, o *options, p *parts, version string) (*genericapiserver.GenericAPIServer, error) {
	config := p.api.ServerConfig(version)
	// The factory stays empty unless priority and fairness is on.
	factory := informers.NewSharedInformerFactory(p.client, 0)
	for _, step := range []struct {
		what  string
		apply func() error
	}{
		{"the generic flags", func() error { return o.generic.ApplyTo(config) }},
		{"a self-signed certificate in --cert-dir", func() error { return ensureCertificate(o.serving) }},
		{"secure serving", func() error { return o.serving.ApplyTo(&config.SecureServing, &config.LoopbackClientConfig) }},
		{"authentication", func() error {
			return o.authentication.ApplyTo(&config.Authentication, config.SecureServing, config.OpenAPIConfig)
		}},
		{"authorization", func() error { return o.authorization.ApplyTo(&config.Authorization) }},
		{"audit", func() error { return o.audit.ApplyTo(config) }},
		{"features", func() error { return o.features.ApplyTo(config, p.client, factory) }},
	} {
		if err := step.apply(); err != nil {
			return nil, fmt.Errorf("setting up %s: %w", step.what, err)
		}
	}
	config.Authentication.Authenticator = stackGrower{rememberFrontProxy(config.Authentication.RequestHeaderConfig, config.Authentication.Authenticator)}
	config.Authorization.Authorizer = broadestFirst{config.Authorization.Authorizer}
	config.SecureServing.Listener = cork.Listener(config.SecureServing.Listener)
	p.self.content.Store(&config.SecureServing.Cert)
	apiChain := config.BuildHandlerChainFunc
	config.BuildHandlerChainFunc = func(handler http.Handler, c *genericapiserver.Config) http.Handler {
		return withGrownStack(shedConnections(serving, p.peer.recognize(apiChain(handler, c))))
	}
	addHealthChecks(config, p)

	server, err := config.Complete(factory).New("metrics-server", genericapiserver.NewEmptyDelegate())
	if err != nil {
		return nil, fmt.Errorf("creating the API server: %w", err)
	}
	return server, p.api.Install(server)
}
