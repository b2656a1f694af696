// Package plugin is the command line of kubectl usage.
//
// Each command but the doctor shows a view. A reading is that view at one time: package snapshot reads the cluster,
// package view makes a table of it, and package table prints that.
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

	"github.com/metricsserver/metrics-server/internal/doctor"
	"github.com/metricsserver/metrics-server/internal/plugin/view"
	"github.com/metricsserver/metrics-server/internal/reason"
)

const (
	description = `Show what is full, what is wasted and what is throttled.

USED is the CPU or working set now; REQ and LIM are requests and limits, and a + means that some
container has no limit. %REQ is the HPA's utilization. %LIM is that of the container nearest its
limit. %THR is the share of CPU periods that were throttled. UNUSED is reserved and not used.
For nodes, percentages are of what is allocatable.

Columns that do not fit are left out; -o wide has all of them. With no view, it shows pods.`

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

	sizingDescription = `Suggest the requests of each workload's containers, from what the metrics server has observed.

CPU is the 95th percentile (P95) of the busiest replica. Memory is the highest working set (PEAK)
of any replica, plus 15%. FREED is what the suggestion would free over all replicas; below zero,
it is what it would add. It never suggests less memory after an OOM kill, or less CPU for a
container that is throttled. Nothing in the cluster is changed.

The server remembers a container until its pod is deleted, or the server restarts.`

	maxMessage = 1000
	// stopWithin is how long a command may take to end after Ctrl-C. It takes longer if it is writing to a full pipe.
	stopWithin = 500 * time.Millisecond
	// interrupted is what a shell reports after Ctrl-C.
	interrupted = 130
)

// Main runs the plugin with a process's arguments, its name first, and returns the exit code.
func Main(ctx context.Context, version string, args []string, streams genericiooptions.IOStreams) int {
	// The libraries would log a failure that is also returned.
	klog.SetLogger(logr.Discard())
	root := newCommand(version, streams)
	root.SetArgs(args[1:])
	if strings.HasPrefix(filepath.Base(args[0]), completerName) {
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, args[1:]...))
	}
	switch err := execute(ctx, root); {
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

// subject is what a view's rows are, which decides its flags.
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
		o.rows, _, _ = strings.Cut(use, " ")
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
	root.Use, root.Long, root.Example, root.Version = "kubectl-usage", description, examples, version
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl usage"}
	root.Args, root.ValidArgsFunction = unknownView, cobra.NoFileCompletions
	root.SilenceErrors, root.SilenceUsage, root.CompletionOptions.DisableDefaultCmd = true, true, true
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	kube.AddFlags(root.PersistentFlags())
	addClusterCompletions(root, kube)
	diagnose := doctor.NewSubcommand(version, streams, kube.ToRawKubeConfigLoader)
	diagnose.PreRunE = func(*cobra.Command, []string) error {
		_, err := restConfig(kube)
		return err
	}
	sizing := newView("sizing [WORKLOAD]", "Suggested requests, and what they would free", view.Sizing(), ofSizing)
	sizing.Long = sizingDescription
	root.AddCommand(
		newView("containers [POD]", "Containers against their requests and limits",
			view.Containers(), ofPods, "container"),
		newView("pods [NAME]", "Pods, and the container nearest its limit",
			view.Pods(), ofPods, "pod", "po"),
		newView("workloads [NAME]", "Deployments and other owners, and what they leave unused",
			view.Workloads(), ofWorkloads, "workload"),
		newView("namespaces [NAME]", "Namespaces, and what they leave unused",
			view.Namespaces(), ofNamespaces, "namespace", "ns"),
		newView("nodes [NAME]", "Nodes or pools against what is allocatable",
			view.Nodes(), ofNodes, "node", "no"),
		newView("volumes [NAME]", "Claims and the filesystems of nodes, the fullest first",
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
