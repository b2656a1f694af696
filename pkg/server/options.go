package server

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	cliflag "k8s.io/component-base/cli/flag"
	logsapi "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register" // for --logging-format=json

	"github.com/metricsserver/metrics-server/internal/operation/flags"
	"github.com/metricsserver/metrics-server/pkg/scraper"
)

const (
	minResolution = time.Second
	// watchGracePeriod is the default time in which watches are ended at shutdown.
	watchGracePeriod = 2 * time.Second
)

// Options holds the command line.
type Options struct {
	sections cliflag.NamedFlagSets
	// warnings are logged once logging is set up.
	warnings []string

	showHelp, showVersion bool
	kubeconfig            string
	resolution            time.Duration

	leaseNamespace, leaseName string

	tlsSecret   flags.Object
	serviceName string

	ephemeralStorage, customMetrics, externalMetrics, throttling, watch bool

	kubelet        kubeletOptions
	generic        *genericoptions.ServerRunOptions
	serving        *genericoptions.SecureServingOptionsWithLoopback
	authentication *genericoptions.DelegatingAuthenticationOptions
	authorization  *genericoptions.DelegatingAuthorizationOptions
	audit          *genericoptions.AuditOptions
	features       *genericoptions.FeatureOptions
	logging        *logsapi.LoggingConfiguration
}

// NewOptions returns the defaults.
func NewOptions() *Options {
	// Feature gates belong to the whole process, and each can be added only once.
	if _, added := utilfeature.DefaultMutableFeatureGate.GetAll()[logsapi.LoggingBetaOptions]; !added {
		utilruntime.Must(logsapi.AddFeatureGates(utilfeature.DefaultMutableFeatureGate))
	}
	o := &Options{
		generic:        genericoptions.NewServerRunOptions(),
		serving:        genericoptions.NewSecureServingOptions().WithLoopback(),
		authentication: genericoptions.NewDelegatingAuthenticationOptions(),
		authorization:  genericoptions.NewDelegatingAuthorizationOptions(),
		audit:          genericoptions.NewAuditOptions(),
		features:       genericoptions.NewFeatureOptions(),
		logging:        logsapi.NewLoggingConfiguration(),
	}
	// Priority and fairness needs permissions that the default role lacks.
	o.features.EnablePriorityAndFairness = false
	o.sections = o.flags()
	return o
}

func (o *Options) flags() (sections cliflag.NamedFlagSets) {
	own := sections.FlagSet("metrics server")
	own.BoolVarP(&o.showHelp, "help", "h", false, "Print this help and exit.")
	own.BoolVar(&o.showVersion, "version", false, "Print the version and exit.")
	own.StringVar(&o.kubeconfig, "kubeconfig", "",
		"Kubeconfig for kube-apiserver and the kubelets, and the default for delegated authentication "+
			"and authorization. If empty, the pod's ServiceAccount is used.")
	own.DurationVar(&o.resolution, "metric-resolution", time.Minute,
		"Time between two scrapes of a node. It must be at least 1s. Use less than 5s only in tests.")
	own.BoolVar(&o.ephemeralStorage, "enable-ephemeral-storage", false,
		"Add ephemeral-storage to usage. Reads the full Summary.")
	own.BoolVar(&o.customMetrics, "enable-custom-metrics", false,
		"Serve network, pressure and storage metrics as custom.metrics.k8s.io. Reads the full Summary.")
	own.BoolVar(&o.externalMetrics, "enable-external-metrics", false,
		"Serve the metrics of nodes as external.metrics.k8s.io. Reads the full Summary.")
	own.BoolVar(&o.throttling, "enable-throttling", false,
		"Measure CPU throttling, for kubectl usage and the custom metrics. "+
			"Reads /metrics/cadvisor about once a minute.")
	own.BoolVar(&o.watch, "enable-watch", false, "Allow watches on node and pod metrics.")
	own.StringVar(&o.leaseNamespace, "lease-namespace", "",
		"Namespace of the Leases in which replicas compare how many nodes they can scrape. "+
			"The default is the pod's namespace, or kube-system if --kubeconfig is set.")
	own.StringVar(&o.leaseName, "lease-name", "metrics-server",
		"Prefix of the Leases' names, which are NAME-0 to NAME-15. All replicas of one installation need the same.")
	own.Var(&o.tlsSecret, "tls-secret",
		"[NAMESPACE/]NAME of an existing Secret in which the server keeps a CA and its certificate. "+
			"It then sets caBundle on its APIServices. Ignored if --tls-cert-file is set.")
	own.StringVar(&o.serviceName, "tls-service-name", "metrics-server",
		"Name of the server's Service and Deployment, in the namespace of --tls-secret. "+
			"A replica compares itself only with replicas that have the same value.")

	o.kubelet.addFlags(sections.FlagSet("kubelet client"))
	o.generic.AddUniversalFlags(sections.FlagSet("generic"))
	o.serving.AddFlags(sections.FlagSet("secure serving"))
	o.authentication.AddFlags(sections.FlagSet("authentication"))
	o.authorization.AddFlags(sections.FlagSet("authorization"))
	o.audit.AddFlags(sections.FlagSet("audit"))
	o.features.AddFlags(sections.FlagSet("features"))
	logsapi.AddFlags(o.logging, sections.FlagSet("logging"))
	return sections
}

// Parse reads a command line, completes the defaults that depend on other flags, and
// validates the result. Its error names every problem.
func (o *Options) Parse(args []string) error {
	set := flags.Merge(o.sections)
	problems := flags.Parse(set, args)
	if len(problems) == 0 && (o.showHelp || o.showVersion) {
		return nil
	}
	o.complete(set)
	o.warnings = append(flags.Ignored(set, args), o.likelyMistakes()...)
	problems = append(problems, o.validate()...)
	if len(problems) > 0 {
		return flags.Invalid(problems)
	}
	return nil
}

// complete fills in the defaults that depend on other flags.
func (o *Options) complete(set *pflag.FlagSet) {
	if !set.Changed(timeoutFlag) && o.resolution >= minResolution {
		o.kubelet.timeout = min(o.kubelet.timeout, o.longestTimeout())
	}
	if o.authentication.RemoteKubeConfigFile == "" {
		o.authentication.RemoteKubeConfigFile = o.kubeconfig
	}
	if o.authorization.RemoteKubeConfigFile == "" {
		o.authorization.RemoteKubeConfigFile = o.kubeconfig
	}
	if !set.Changed(nodeNameFlag) {
		o.kubelet.nodeName = os.Getenv("NODE_NAME")
	}
	if o.watch && !set.Changed("shutdown-watch-termination-grace-period") {
		o.generic.ShutdownWatchTerminationGracePeriod = watchGracePeriod
	}
}

func (o *Options) gracePeriod() time.Duration { return scraper.GracePeriod(o.resolution) }

func (o *Options) longestTimeout() time.Duration { return o.gracePeriod() / 10 * 9 }

// validate also applies the feature gates and the logging flags, since the
// libraries check those only by applying them.
func (o *Options) validate() []error {
	problems := o.validateOwn()
	for _, err := range []error{
		o.generic.ComponentGlobalsRegistry.Set(),
		logsapi.ValidateAndApply(o.logging, utilfeature.DefaultFeatureGate),
	} {
		if err != nil {
			problems = append(problems, err)
		}
	}
	for _, group := range []interface{ Validate() []error }{
		o.generic, o.serving, o.authentication, o.authorization, o.audit, o.features,
	} {
		problems = append(problems, group.Validate()...)
	}
	return problems
}

func (o *Options) validateOwn() []error {
	problems := o.kubelet.validate()
	if o.resolution < minResolution {
		problems = append(problems,
			fmt.Errorf("--metric-resolution is %s, and must be at least %s", o.resolution, minResolution))
	} else if o.kubelet.timeout > o.longestTimeout() {
		problems = append(problems, fmt.Errorf("--%s is %s, and must be at most %s with a --metric-resolution of %s",
			timeoutFlag, o.kubelet.timeout, o.longestTimeout(), o.resolution))
	}
	if scraper.Source(o.kubelet.source) == scraper.SourceResource {
		const conflict = "--%s needs the Summary, and so cannot be used with --kubelet-source=resource"
		if o.ephemeralStorage {
			problems = append(problems, fmt.Errorf(conflict, "enable-ephemeral-storage"))
		}
		if o.customMetrics {
			problems = append(problems, fmt.Errorf(conflict, "enable-custom-metrics"))
		}
		if o.externalMetrics {
			problems = append(problems, fmt.Errorf(conflict, "enable-external-metrics"))
		}
	}
	if wrong := validation.IsDNS1123Label(o.leaseName); len(wrong) > 0 {
		problems = append(problems, fmt.Errorf("--lease-name is %q: %s", o.leaseName, wrong[0]))
	}
	if wrong := validation.IsDNS1123Label(o.leaseNamespace); len(wrong) > 0 && o.leaseNamespace != "" {
		problems = append(problems, fmt.Errorf("--lease-namespace is %q: %s", o.leaseNamespace, wrong[0]))
	}
	if wrong := validation.IsDNS1123Label(o.serviceName); len(wrong) > 0 {
		problems = append(problems, fmt.Errorf("--tls-service-name is %q: %s", o.serviceName, wrong[0]))
	}
	if o.serving.BindPort == 0 {
		problems = append(problems,
			fmt.Errorf("--secure-port is %d, but the API is served on no other port", o.serving.BindPort))
	}
	return problems
}
