// Command metrics-server serves the CPU and memory use of nodes and pods as the
// metrics.k8s.io API.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"k8s.io/component-base/cli"

	"github.com/metricsserver/metrics-server/pkg/server"
)

// version is set by the linker. `go install` leaves it empty.
var version string

// gcPercent is low because most of the heap lives long, and scraping makes little garbage.
const gcPercent = 25

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	// GOMEMLIMIT follows the container's limit, which can be resized. Where that
	// cannot be read, the server runs without one.
	_, _ = memlimit.Set(memlimit.WithRefreshInterval(ctx, time.Minute))

	command := server.NewCommand(releaseVersion())
	command.SetContext(ctx)
	if err := cli.RunNoErrOutput(command); err != nil {
		fmt.Fprintln(os.Stderr, "metrics-server:", err)
		leaveTerminationMessage(err)
		os.Exit(1)
	}
}

// leaveTerminationMessage puts the cause where kubectl describe shows it. Outside a pod there is no such file.
func leaveTerminationMessage(cause error) {
	if file, err := os.OpenFile("/dev/termination-log", os.O_WRONLY|os.O_TRUNC, 0); err == nil {
		_, _ = fmt.Fprintf(file, "%.4000s", cause.Error())
		_ = file.Close()
	}
}

func releaseVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
