// Package testbed starts a real control plane that is already full of simulated
// nodes and their pods, for the benchmark and the soak run. It needs Linux, and
// is not a stable API.
package testbed

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/metricsserver/metrics-server/test/harness/cluster"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
)

// Resolution is how often servers scrape, as in the manifests.
const Resolution = 15 * time.Second

// Testbed is a running cluster with its kubelets.
type Testbed struct {
	*cluster.Cluster
	Fleet *simkubelet.Fleet
	// Binary is this project's server.
	Binary string

	check atomic.Pointer[simkubelet.Check]
}

// Populate adds nodes and pods to the fleet, and their objects to etcd.
type Populate func(context.Context, *simkubelet.Fleet, *cluster.Seeder) error

// Start returns once kube-apiserver has loaded every pod. With an empty binary it
// builds the server from this checkout.
func Start(ctx context.Context, binary string, populate Populate) (*Testbed, error) {
	authority, err := simkubelet.NewAuthority()
	if err != nil {
		return nil, err
	}
	t := &Testbed{Binary: binary}
	t.Fleet, err = simkubelet.Start(
		simkubelet.Options{Certificate: authority.Issue, Check: t.checkCredentials, AddressPerNode: true})
	if err != nil {
		return nil, err
	}
	t.Cluster, err = cluster.Start(ctx, cluster.Options{
		Progress: os.Stderr,
		Seed:     func(ctx context.Context, seeder *cluster.Seeder) error { return populate(ctx, t.Fleet, seeder) },
	})
	if err != nil {
		t.Fleet.Close()
		return nil, err
	}
	if err := t.prepare(ctx, authority); err != nil {
		return nil, errors.Join(err, t.Stop())
	}
	return t, nil
}

func (t *Testbed) prepare(ctx context.Context, authority *simkubelet.Authority) error {
	check, err := simkubelet.Review(t.Client, nil, 2*time.Minute)
	if err != nil {
		return err
	}
	t.check.Store(&check)
	if err := os.WriteFile(t.kubeletCAFile(), authority.PEM(), 0o600); err != nil {
		return err
	}
	if t.Binary == "" {
		Progress("Building the server")
		t.Binary, err = cluster.BuildServer(ctx, t.Dir)
		if err != nil {
			return err
		}
	}
	// Version 0 is answered from the watch cache, and so only once that is filled.
	_, err = t.Client.CoreV1().Pods("").List(ctx,
		metav1.ListOptions{ResourceVersion: "0", LabelSelector: "no-such-label"})
	return err
}

// checkCredentials fails every request until kube-apiserver runs. The kubelets must start first, since their objects
// are written to etcd before kube-apiserver starts.
func (t *Testbed) checkCredentials(r *http.Request, subresource simkubelet.Subresource) int {
	if check := t.check.Load(); check != nil {
		return (*check)(r, subresource)
	}
	return http.StatusInternalServerError
}

func (t *Testbed) kubeletCAFile() string { return filepath.Join(t.Dir, "kubelet-ca.crt") }

// ServerOptions returns what runs any metrics server here: the manifests' flags,
// with kubelet certificates verified, and then the extra ones.
func (t *Testbed) ServerOptions(binary string, extraFlags []string) cluster.ServerOptions {
	return cluster.ServerOptions{Binary: binary, DelegationFlags: true, Flags: append([]string{
		"--metric-resolution=" + Resolution.String(),
		"--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname",
		"--kubelet-use-node-status-port",
		"--kubelet-certificate-authority=" + t.kubeletCAFile(),
	}, extraFlags...)}
}

// Stop ends the cluster, its servers and its kubelets.
func (t *Testbed) Stop() error {
	defer t.Fleet.Close()
	return t.Cluster.Stop()
}
