package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	description = `Check why a cluster lacks metrics, and say how to fix it. Nothing is changed.

It exits with 0 only if some node or pod has metrics, and there is no fault. With --namespace,
it checks the pods and HPAs of that namespace only.`

	retryPause = time.Second
)

type options struct {
	genericiooptions.IOStreams
	version      string
	format       string
	wait         time.Duration
	afterInstall bool
	cluster      Cluster
}

// NewCommand returns the doctor with its own flags for reaching a cluster. They are client-go's and not cli-runtime's,
// which would link kustomize into the server.
func NewCommand(version string, streams genericiooptions.IOStreams) *cobra.Command {
	files, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	command := NewSubcommand(version, streams, func() clientcmd.ClientConfig {
		return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(files, overrides)
	})
	command.Flags().StringVar(&files.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "",
		"Kubeconfig to use, in place of $KUBECONFIG or ~/.kube/config.")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(overrides, command.Flags(), names)
	// Without this, the doctor would inherit the server's help, which lists the server's flags.
	plain := new(cobra.Command)
	command.SetHelpFunc(plain.HelpFunc())
	command.SetUsageFunc(plain.UsageFunc())
	return command
}

// NewSubcommand returns the doctor for a parent command that has kubectl's flags.
func NewSubcommand(
	version string, streams genericiooptions.IOStreams, kubeconfig func() clientcmd.ClientConfig,
) *cobra.Command {
	o := &options{IOStreams: streams, version: version}
	command := &cobra.Command{
		Use: "doctor", Short: "Check why a cluster lacks metrics", Long: description,
		SilenceErrors: true, SilenceUsage: true, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			if err := o.validate(args); err != nil {
				return err
			}
			err := o.complete(command, kubeconfig())
			if err != nil {
				return err
			}
			return o.run(command.Context())
		},
	}
	command.SetOut(streams.Out)
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w (doctor --help lists the flags)", err)
	})
	flags := command.Flags()
	flags.StringVarP(&o.format, "output", "o", "text", "Output format: text or json.")
	flags.DurationVar(&o.wait, "wait", 0, "Check again until all is well, for at most this long.")
	flags.BoolVar(&o.afterInstall, "after-install", false,
		"Check only the install: fail unless this server has values, and wait only for temporary problems.")
	return command
}

func (o *options) validate(args []string) error {
	switch {
	case len(args) > 0:
		return fmt.Errorf("doctor takes no arguments, but got %q", args[0])
	case o.format != "text" && o.format != "json":
		return fmt.Errorf("--output is %q, and must be text or json", o.format)
	}
	return nil
}

func (o *options) complete(command *cobra.Command, kubeconfig clientcmd.ClientConfig) (err error) {
	o.cluster, err = Connect(kubeconfig, o.version)
	o.cluster.shell = shell{
		kubeconfig: command.Flag(clientcmd.RecommendedConfigPathFlag).Value.String(),
		context:    command.Flag(clientcmd.FlagContext).Value.String(),
	}
	return err
}

func (o *options) run(ctx context.Context) error {
	result := o.cluster.Examine(ctx, o.afterInstall)
	end := time.Now().Add(o.wait)
	for !result.Healthy && time.Now().Before(end) && ctx.Err() == nil {
		if o.afterInstall && result.Final {
			break
		}
		time.Sleep(retryPause)
		result = o.cluster.Examine(ctx, o.afterInstall)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	write := result.WriteText
	if o.format == "json" {
		write = result.writeJSON
	}
	err := write(o.Out)
	switch {
	case err != nil || result.Healthy:
		return err
	case result.hasFault():
		return errors.New("doctor found a fault")
	}
	return errors.New("doctor saw no values")
}
