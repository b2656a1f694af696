// Command kubectl-usage is a kubectl plugin that shows what is full, what is wasted and what is throttled.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/metricsserver/metrics-server/internal/clients/plugin"
)

// version is set by the linker. `go install` leaves it empty.
var version string

func main() {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		version = info.Main.Version
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
	code := plugin.Main(ctx, version, os.Args, streams)
	stop()
	os.Exit(code)
}
