package server

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/klog/v2"

	"github.com/metricsserver/metrics-server/internal/clients/doctor"
)

const (
	helpWidth = 120
	helpIntro = `Serves the CPU and memory use of nodes and pods as the metrics.k8s.io API.

Usage:
  metrics-server [flags]
  metrics-server doctor [flags]   Checks why a cluster lacks metrics
`
)

// NewCommand returns the command metrics-server. It serves until its context ends and the last requests are answered.
// It sets up logging and metrics for the whole process, and so can run only once.
func NewCommand(version string) *cobra.Command {
	options := NewOptions()
	command := &cobra.Command{
		Use: "metrics-server",
		// Options.Parse names every mistake, where cobra would stop at the first.
		DisableFlagParsing: true, Args: cobra.ArbitraryArgs,
		SilenceUsage: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(command *cobra.Command, args []string) error { return run(command, options, version, args) },
	}
	command.SetHelpFunc(func(command *cobra.Command, _ []string) {
		_, _ = fmt.Fprint(command.OutOrStdout(), helpIntro)
		cliflag.PrintSections(command.OutOrStdout(), options.sections, helpWidth)
	})
	command.AddCommand(doctor.NewCommand(version, genericiooptions.IOStreams{Out: os.Stdout, ErrOut: os.Stderr}))
	return command
}

func run(command *cobra.Command, options *Options, version string, args []string) error {
	err := options.Parse(args)
	switch {
	case err != nil:
		return err
	case options.showHelp:
		return command.Help()
	case options.showVersion:
		_, err := fmt.Fprintln(command.OutOrStdout(), "metrics-server", version)
		return err
	}
	for _, warning := range options.warnings {
		klog.Warning(warning)
	}
	config, err := options.Config(version)
	if err != nil {
		return err
	}
	server, err := New(config)
	if err != nil {
		return err
	}
	return server.Run(command.Context())
}
