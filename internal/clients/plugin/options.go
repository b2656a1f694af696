package plugin

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"

	"github.com/metricsserver/metrics-server/internal/clients/plugin/table"
	"github.com/metricsserver/metrics-server/internal/clients/plugin/view"
)

// format is a value of --output. The zero value is the plain table.
type format string

const (
	wide   format = "wide"
	asJSON format = "json"
	asYAML format = "yaml"
	asCSV  format = "csv"
)

func formats() []string { return []string{string(wide), string(asJSON), string(asYAML), string(asCSV)} }

func (f format) isText() bool { return f == "" || f == wide }

// options holds the flags and arguments of one view's command.
type options struct {
	genericiooptions.IOStreams
	kube    *genericclioptions.ConfigFlags
	version string
	view    view.View
	subject subject
	// viewName is the name of the command, such as "pods".
	viewName string

	request                         view.Request
	allNamespaces, noHeaders, watch bool
	output                          format
	sortBy                          string
	interval                        time.Duration
}

func (o *options) addFlags(flags *pflag.FlagSet) {
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "Show all namespaces")
	selected := "pods"
	if o.subject == ofNodes {
		selected = "nodes"
		flags.StringVar(&o.request.GroupBy, "group-by", "", "Show one row for each value of this node `label`")
	}
	if o.subject == ofSizing {
		o.addRuleFlags(flags)
	}
	flags.StringVarP(&o.request.Labels, "selector", "l", "",
		"Count only the "+selected+" that match this label selector")
	flags.StringVar(&o.request.Node, "node", "", "Count only what is on this node")
	flags.StringVarP((*string)(&o.output), "output", "o", "", "The output format: "+strings.Join(formats(), ", "))
	flags.StringVar(&o.sortBy, "sort-by", "",
		"Sort by this `column`, the largest first: "+strings.Join(o.columnNames(), ", "))
	flags.BoolVar(&o.noHeaders, "no-headers", false, "Print only the rows, without headers or total")
	flags.BoolVarP(&o.watch, "watch", "w", false, "Repeat until Ctrl-C. On a terminal, redraw the table")
	flags.DurationVar(&o.interval, "interval", 15*time.Second, "How long --watch waits between updates")
}

func (o *options) addRuleFlags(flags *pflag.FlagSet) {
	rule := &o.request.Rule
	*rule = view.DefaultRule()
	flags.UintVar(&rule.CPUMargin, "cpu-margin", rule.CPUMargin, "Add this `percentage` to the 95th percentile of CPU")
	flags.UintVar(&rule.MemoryMargin, "memory-margin", rule.MemoryMargin, "Add this `percentage` to the peak of memory")
	flags.Var(&rule.MinCPU, "min-cpu", "Suggest at least this much CPU")
	flags.Var(&rule.MinMemory, "min-memory", "Suggest at least this much memory")
	flags.DurationVar(&rule.MinObserved, "min-observed", rule.MinObserved,
		"Suggest nothing for a container that was observed for less than this")
	flags.BoolVar(&rule.AssumeNotThrottled, "assume-not-throttled", false,
		"Allow a lower CPU request for a container that has a CPU limit, even if its throttling is not measured")
}

func (o *options) columnNames() (names []string) {
	for _, column := range o.view.Columns(o.request) {
		names = append(names, column.Name)
	}
	return names
}

func (o *options) complete(args []string) error {
	if len(args) > 0 {
		o.request.Name = args[0]
	}
	namespace, isExplicit, err := o.kube.ToRawKubeConfigLoader().Namespace()
	// The namespaces view shows all namespaces, unless the user names one with -n.
	isClusterWide := o.allNamespaces || o.subject == ofNodes || o.subject == ofNamespaces && !isExplicit
	if !isClusterWide {
		o.request.Namespace = namespace
	}
	return err
}

// restConfig returns an error if no cluster is configured. The library would silently use localhost:8080.
func restConfig(kube *genericclioptions.ConfigFlags) (*rest.Config, error) {
	config, err := kube.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	raw, _ := kube.ToRawKubeConfigLoader().RawConfig()
	if config.Host == "http://localhost:8080" && *kube.APIServer == "" && len(raw.Clusters) == 0 {
		return nil, errors.New("no cluster is configured; set KUBECONFIG, or use --kubeconfig")
	}
	return config, nil
}

func (o *options) validate() error {
	kind, name, hasKind := strings.Cut(o.request.Name, "/")
	if hasKind {
		return fmt.Errorf("give only the name %q, without %q", name, kind+"/")
	}
	if o.output != "" && !slices.Contains(formats(), string(o.output)) {
		return fmt.Errorf("--output is %q; choose from %s", o.output, strings.Join(formats(), ", "))
	}
	if o.sortBy != "" {
		if _, err := table.Find(o.view.Columns(o.request), o.sortBy); err != nil {
			return fmt.Errorf("--sort-by: %w", err)
		}
	}
	if _, err := labels.Parse(o.request.Labels); err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	if label := o.request.GroupBy; label != "" && len(validation.IsQualifiedName(label)) > 0 {
		return fmt.Errorf("--group-by takes the key of one label, such as topology.kubernetes.io/zone, not %q", label)
	}
	if o.interval < time.Second {
		return errors.New("--interval must be at least 1s")
	}
	return o.request.Rule.Validate()
}
