// Command soak runs the server for a long time in a cluster that keeps changing
// and failing, and judges everything that it serves. It needs Linux, and exits
// with 1 on any violation. Run it with `make soak`; -help lists its flags.
//
// # The cluster
//
// A real kube-apiserver holds simulated nodes in three zones, of which one is the server's. A
// tenth of them have a wrong clock and a twentieth Windows. Pods have two containers.
// On average a pod is touched every 250 s: its load
// changes, a container restarts, or it is replaced under the same name, on its
// node, where the old one may run on for up to a minute, or on another while the
// first goes on reporting a stale copy. A node is
// replaced or rebooted every 500 s. A tenth of the kubelets are faulty at any
// time, each for two minutes, going through all of the simulator's faults, in the server's zone and
// outside it by turns.
//
// # The judgement
//
// Every 5 s all pods and nodes are listed and compared with a record of the truth.
// Each pod and node has a serial number as a label, and each load of each
// container instance has a working set that nothing else ever has. So a served
// value shows where it came from. These must hold:
//
//   - An object exists, or did 10 s ago. A pod has exactly its two containers.
//   - Memory is exactly what an instance of that container or node had, in the
//     time that the value can cover.
//   - CPU lies between the least and the most that the same instance used in that
//     time, give or take what whole-second times can cost: 10% between samples
//     10 s apart, 20% over a new instance's 5 s.
//   - A value is at most 75 s old on a working kubelet, 90 s on a failing one, 110 s if its
//     Summary times out and /metrics/resource is slow, and 10 minutes more if its samples stand still.
//   - Whatever has been left alone for 75 s on a working kubelet is served. A
//     kubelet works under every fault that leaves the truth to be told from its
//     responses, and one whose Summary alone fails must cause no gap at all. A
//     Windows node's own value is excused while it gives no rate, and for 10 minutes after its Summary failed.
//   - Under a counter that dips, at least a third of the values are served.
//   - A get of something that is missing names a reason (tried on up to 40 each
//     round), which after 75 s of one fault is that fault's own. A node list with
//     gaps carries a warning.
//   - The server stays ready.
//   - From the middle third of the run to the last, the median of resident memory
//     grows by at most 15%, of goroutines by 10% and 20, and of series by 5%.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/metricsserver/metrics-server/test/harness/testbed"
	"github.com/metricsserver/metrics-server/test/harness/world"
)

func main() { testbed.Main("soak", run) }

func run(ctx context.Context) (err error) {
	duration := flag.Duration("duration", 10*time.Minute, "length of the run, at least 2m")
	nodes := flag.Int("nodes", 500, "number of nodes, at least 10")
	podsPerNode := flag.Int("pods-per-node", 10, "mean number of pods on a node")
	binary := flag.String("server", "", "the server's `binary` (default: built from this checkout)")
	serverFlags := flag.String("server-flags", "", "more `flags` for the server")
	seed := flag.Uint64("seed", 1, "seed for the choice of loads, changes and faults")
	flag.Parse()
	if flag.NArg() > 0 || *duration < 2*time.Minute || *nodes < 10 || *podsPerNode < 1 {
		return errors.New("it takes no arguments, and needs at least -duration=2m, -nodes=10 and -pods-per-node=1")
	}

	c := &churn{random: rand.New(rand.NewPCG(*seed, 1)), changes: map[string]int{}}
	options := world.Options{
		Binary: *binary, PodsPerNode: *podsPerNode, Seed: *seed,
		Zone: func(node int) string { return fmt.Sprint(node % 3) },
	}
	for range *nodes {
		options.Nodes = append(options.Nodes, c.newNode())
	}
	w, err := world.Start(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.Bed.Stop()) }()
	c.world = w
	serverOptions := w.Bed.ServerOptions(w.Bed.Binary, strings.Fields(*serverFlags))
	serverOptions.Env = []string{"NODE_NAME=" + w.Nodes[0].Kubelet.Name()}
	server, err := w.Bed.StartServer(ctx, serverOptions)
	if err != nil {
		return err
	}
	j, err := newJudge(w, server)
	if err != nil {
		return err
	}

	end := time.Now().Add(*duration)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.run(ctx, end) })
	group.Go(func() error { return j.watch(ctx, end) })
	if err := group.Wait(); err != nil {
		return testbed.WithLog(err, server)
	}
	fmt.Printf("\n%d nodes and %d pods for %s\n\n", len(w.Nodes), len(w.Pods), *duration)
	return j.conclude(c.changes)
}
