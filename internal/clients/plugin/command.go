// Package plugin is the command line of kubectl usage.
//
// Every command except the doctor shows a view, such as pods or nodes. A reading is a view at one moment: package
// snapshot reads the cluster, package view makes a table from that, and package table prints it. A remark is a line
// that follows the table on standard error.
package plugin

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"

	// As in kubectl, a kubeconfig may name an auth provider.
	_ "k8s.io/client-go/plugin/pkg/client/auth"

	"github.com/metricsserver/metrics-server/internal/clients/doctor"
	"github.com/metricsserver/metrics-server/internal/clients/plugin/view"
	"github.com/metricsserver/metrics-server/internal/common/reason"
)

const (
	description = `Show what is full, what is wasted and what is throttled.

  USED     CPU, or the working set of memory, as in kubectl top
  REQ      The request
  %REQ     Usage as a percentage of the request, as the HPA computes it
  LIM      The limit. A + means that some container has no limit
  %LIM     Usage as a percentage of the limit, for the container nearest to it
  %THR     The percentage of CPU periods that were throttled
  UNUSED   What is reserved, but not used now

For nodes, percentages are of the node's allocatable resources.

Columns that do not fit the terminal are left out. Use -o wide to see them all.
Without a command, kubectl usage shows pods.`

	examples = `  # What is about to be killed?
  kubectl usage -A --sort-by memory-limit-percent

  # What reserves far more than it uses?
  kubectl usage workloads -A --sort-by cpu-unused

  # What should the requests be?
  kubectl usage sizing -A

  # Which disk is full?
  kubectl usage volumes -A

  # What is throttled?
  kubectl usage containers -A --sort-by throttled

  # Which zone is overcommitted?
  kubectl usage nodes --group-by topology.kubernetes.io/zone --sort-by memory-limit-percent

  # Why are metrics missing?
  kubectl usage doctor`

	sizingDescription = `Suggest requests for containers, from the usage that the server has observed.

The suggested CPU is the 95th percentile (P95) of the busiest replica. The
suggested memory is the highest working set (PEAK) of any replica, plus 15%.
FREED is what the suggestion would free, added up over all replicas. It is
negative if the suggestion is above the present request.

Memory is never lowered after an OOM kill. CPU is never lowered for a throttled
container. So a container with a CPU limit gets a lower CPU request only if the
server measures throttling, or if you add --assume-not-throttled.

The server remembers a container until its pod is deleted or the server
restarts. This command changes nothing in the cluster.`

	maxMessage = 1000
	// stopWithin is how long Main waits for the command after Ctrl-C. A write to a full pipe would block for ever.
	stopWithin = 500 * time.Millisecond
	// interrupted is the usual exit code after Ctrl-C.
	interrupted = 130
)

// Main runs the plugin and returns its exit code. As in os.Args, args begins with the program's name.
func Main(ctx context.Context, version string, args []string, streams genericiooptions.IOStreams) int {
	// Without this, the libraries would log errors that they also return, and the user would see them twice.
	klog.SetLogger(logr.Discard())
	root := newCommand(version, streams)
	root.SetArgs(args[1:])
	if strings.HasPrefix(filepath.Base(args[0]), completerName) {
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, args[1:]...))
	}
	err := execute(ctx, root)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		return interrupted
	default:
		_, _ = fmt.Fprintln(streams.ErrOut, errorLine(err))
		return 1
	}
}

// execute returns soon after ctx ends, even if the command is blocked.
func execute(ctx context.Context, command *cobra.Command) error {
	ended := make(chan error, 1)
	go func() { ended <- command.ExecuteContext(ctx) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-ended:
		return err
	case <-time.After(stopWithin):
		return ctx.Err()
	}
}

func errorLine(err error) string { return "error: " + reason.Printable(describe(err), maxMessage) }

// subject says what a view's rows describe. It decides which flags and completions the view has.
type subject int

const (
	ofPods subject = iota
	ofWorkloads
	ofNamespaces
	ofNodes
	ofSizing
	ofVolumes
)

func newCommand(version string, streams genericiooptions.IOStreams) *cobra.Command {
	kube := genericclioptions.NewConfigFlags(true)
	newView := func(use, short string, v view.View, of subject, aliases ...string) *cobra.Command {
		o := &options{IOStreams: streams, kube: kube, version: version, view: v, subject: of}
		o.viewName, _, _ = strings.Cut(use, " ")
		command := &cobra.Command{
			Use: use, Short: short, Aliases: aliases, Args: cobra.MaximumNArgs(1),
			RunE: func(command *cobra.Command, args []string) error {
				if err := o.complete(args); err != nil {
					return err
				}
				if err := o.validate(); err != nil {
					return err
				}
				return o.run(command.Context())
			},
		}
		o.addFlags(command.Flags())
		o.addCompletions(command)
		return command
	}

	root := newView("pods", "Show what is full, what is wasted and what is throttled", view.Pods(), ofPods)
	root.Use = "kubectl-usage"
	root.Long = description
	root.Example = examples
	root.Version = version
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl usage"}
	root.Args = unknownView
	root.ValidArgsFunction = cobra.NoFileCompletions
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.CompletionOptions.DisableDefaultCmd = true
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	kube.AddFlags(root.PersistentFlags())
	addClusterCompletions(root, kube)
	diagnose := doctor.NewSubcommand(version, streams, kube.ToRawKubeConfigLoader)
	diagnose.PreRunE = func(*cobra.Command, []string) error {
		_, err := restConfig(kube)
		return err
	}
	sizing := newView("sizing [WORKLOAD]", "Suggest requests, and show what they would free", view.Sizing(), ofSizing)
	sizing.Long = sizingDescription
	root.AddCommand(
		newView("containers [POD]", "Compare each container's usage with its request and limit",
			view.Containers(), ofPods, "container"),
		newView("pods [NAME]", "Show pods, and which container is nearest to its limit",
			view.Pods(), ofPods, "pod", "po"),
		newView("workloads [NAME]", "Show what Deployments and other workloads leave unused",
			view.Workloads(), ofWorkloads, "workload"),
		newView("namespaces [NAME]", "Show what each namespace uses and leaves unused",
			view.Namespaces(), ofNamespaces, "namespace", "ns"),
		newView("nodes [NAME]", "Show how full nodes or node pools are",
			view.Nodes(), ofNodes, "node", "no"),
		newView("volumes [NAME]", "Show how full volumes and the disks of nodes are",
			view.Volumes(), ofVolumes, "volume"),
		sizing,
		diagnose,
	)
	return root
}

func unknownView(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, command := range root.Commands() {
		if command.IsAvailableCommand() {
			names = append(names, command.Name())
		}
	}
	return fmt.Errorf("unknown command %q; choose from %s", args[0], strings.Join(names, ", "))
}
