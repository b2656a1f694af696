//go:build realnode

package node

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/metricsserver/metrics-server/test/harness/cluster"
	"github.com/metricsserver/metrics-server/test/harness/cluster/binaries"
	"github.com/metricsserver/metrics-server/test/harness/cluster/process"
	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/install"
)

const (
	nodeName       = "real"
	nodeAddress    = "10.200.0.1"
	containerdRoot = "/var/lib/containerd"
)

// realNode is a one-node cluster. It runs until the namespaces end.
type realNode struct {
	*install.Operator
	// queries is where queries for metrics go: to kube-apiserver, or to one replica after askingReplica.
	queries rest.Interface
	// retries is how often a query obeys a Retry-After header.
	retries int
	// swapBehavior is the kubelet's setting of that name. Kubernetes 1.29 accepts only the empty one.
	swapBehavior string
	kubelet      *process.Process
}

// startNode starts a node on this machine's kernel, with the workloads.
func startNode(t *testing.T) realNode {
	n := startControlPlane(t)
	n.startContainerd(t)
	n.kubelet = n.startKubelet(t)
	n.startProxy(t)
	n.kubectl(t, "label", "namespace", "kube-system", "pod-security.kubernetes.io/enforce=restricted")
	must.Succeed(t, n.Apply(t.Context(), n.expand(t, "workloads.yaml")))
	return n
}

func startControlPlane(t *testing.T, controllerManagerFlags ...string) realNode {
	c, err := cluster.Start(t.Context(), cluster.Options{
		Progress: t.Output(), ControllerManager: true, Scheduler: true, RealNodes: true, HPASyncPeriod: 5 * time.Second,
		BindAddress: nodeAddress, AdvertiseAddress: nodeAddress, ControllerManagerFlags: controllerManagerFlags,
		// Off, as with kubeadm, is the harder case for a rollout: connections outlast a pod's place in the Service.
		AggregatorRouting: os.Getenv("AGGREGATOR_ROUTING") != "",
	})
	must.Succeed(t, err)
	operator, err := install.NewOperator(t.Context(), c)
	must.Succeed(t, err)
	return realNode{Operator: operator, queries: c.Client.Discovery().RESTClient()}
}

// containerdCommand writes containerd's files, and returns its command line.
func (n realNode) containerdCommand(t *testing.T) []string {
	n.configure(t, "network.conflist", "cni")
	return []string{"containerd", "--config", n.configure(t, "containerd.toml", ".")}
}

func (n realNode) startContainerd(t *testing.T) {
	containerd := n.launch(t, n.containerdCommand(t)...)
	waitFor(t, containerd, func(ctx context.Context) error { return exec.CommandContext(ctx, "ctr", "version").Run() })

	archives, err := filepath.Glob(filepath.Join(os.Getenv(imagesVariable), "*.tar"))
	must.Succeed(t, err)
	for _, archive := range archives {
		if output, err := exec.CommandContext(t.Context(), "ctr", "--namespace=k8s.io", "images", "import",
			archive).CombinedOutput(); err != nil {
			t.Fatalf("importing %s: %v\n%s", archive, err, output)
		}
	}
}

// kubeletCommand writes the files of a kubelet that listens on address, and returns its command line.
func (n realNode) kubeletCommand(t *testing.T, address string) []string {
	programs, err := binaries.Find(t.Context(), nil, binaries.Kubelet)
	must.Succeed(t, err)
	serving, err := n.CA.Serving("system:node:"+nodeName, nodeName, address)
	must.Succeed(t, err)
	must.Succeed(t, serving.Write(filepath.Join(n.Dir, "kubelet")))
	user, err := n.NewUser("system:node:"+nodeName, "system:nodes")
	must.Succeed(t, err)
	n.configure(t, "static-pod.yaml", "static")
	return []string{
		programs[binaries.Kubelet], "--config", n.configure(t, "kubelet.yaml", "."),
		"--kubeconfig", user.Kubeconfig, "--hostname-override", nodeName, "--node-ip", address,
	}
}

func (n realNode) startKubelet(t *testing.T) *process.Process {
	kubelet := n.launch(t, n.kubeletCommand(t, nodeAddress)...)
	n.awaitNode(t, kubelet)
	return kubelet
}

// awaitNode waits until the node is ready, and logs what it runs. The kubelet is, or is in, p.
func (n realNode) awaitNode(t *testing.T, p *process.Process) {
	waitFor(t, p, func(ctx context.Context) error {
		node, err := n.Client.CoreV1().Nodes().Get(ctx, nodeName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}) {
			return fmt.Errorf("the node is not ready: %v", node.Status.Conditions)
		}
		info := node.Status.NodeInfo
		t.Logf("kubelet %s, %s, Linux %s", info.KubeletVersion, info.ContainerRuntimeVersion, info.KernelVersion)
		return nil
	})
}

func (n realNode) startProxy(t *testing.T) {
	programs, err := binaries.Find(t.Context(), nil, binaries.KubeProxy)
	must.Succeed(t, err)
	user, err := n.NewUser("system:kube-proxy")
	must.Succeed(t, err)
	// The zeros keep it from changing machine-wide settings.
	proxy := n.launch(t, programs[binaries.KubeProxy], "--kubeconfig", user.Kubeconfig, "--hostname-override", nodeName,
		"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0",
		"--conntrack-tcp-timeout-close-wait=0", "--oom-score-adj=0")
	waitFor(t, proxy, func(ctx context.Context) error {
		return exec.CommandContext(ctx, "iptables", "--table=nat", "--list-rules", "KUBE-SERVICES").Run()
	})
}

func (n realNode) launch(t *testing.T, command ...string) *process.Process {
	name := filepath.Base(command[0])
	_, _ = fmt.Fprintln(t.Output(), "Starting", name)
	p, err := process.Start(exec.Command(command[0], command[1:]...), filepath.Join(n.Dir, name+".log"))
	must.Succeed(t, err)
	return p
}

func waitFor(t *testing.T, p *process.Process, check func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), must.Patience)
	defer cancel()
	must.Succeed(t, p.WaitUntil(ctx, check))
}

// expand returns a file of testdata with its variables filled in.
func (n realNode) expand(t *testing.T, name string) string {
	content, err := os.ReadFile(filepath.Join("testdata", name))
	must.Succeed(t, err)
	variables := map[string]string{
		"DIR": n.Dir, "CA_FILE": n.CAFile, "BUSYBOX": busyboxImage, "CONTAINERD_ROOT": containerdRoot,
		"NETWORK_PLUGINS": networkPlugins(), "SWAP_BEHAVIOR": n.swapBehavior,
	}
	return os.Expand(string(content), func(variable string) string { return variables[variable] })
}

// configure writes an expanded file into a directory of the cluster's, and returns its path.
func (n realNode) configure(t *testing.T, name, dir string) string {
	path := filepath.Join(n.Dir, dir, name)
	must.Succeed(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must.Succeed(t, os.WriteFile(path, []byte(n.expand(t, name)), 0o600))
	return path
}

// networkPlugins returns the directory of the CNI plugins, or "" if there is none.
func networkPlugins() string {
	for _, dir := range []string{"/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"} {
		if exists(filepath.Join(dir, "bridge")) {
			return dir
		}
	}
	return ""
}
