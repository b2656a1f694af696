package install_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/metricsserver/metrics-server/test/harness/cluster"
	"github.com/metricsserver/metrics-server/test/harness/cluster/process"
	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet/standin"
)

const (
	probePeriod, restartDelay = 250 * time.Millisecond, 3 * time.Second
	// leastMemory is the limit under which a pod counts as OOMKilled, since no cgroup holds it.
	leastMemory = 32 << 20
)

// podNetwork is kube-apiserver's way to pods and their logs. It is an egress proxy, as for Konnectivity, since an
// endpoint's address may not be on loopback. The pods' addresses are only names: it dials nothing but its own ports.
type podNetwork struct {
	// ports has the loopback address for each pod's IP, and processes the latest process of each pod's name.
	ports, processes sync.Map
}

// start returns the flag that has kube-apiserver use it.
func (n *podNetwork) start(t *testing.T) (flag string) {
	logs := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The path is /containerLogs/NAMESPACE/POD/CONTAINER.
		if p, found := n.processes.Load(filepath.Base(filepath.Dir(r.URL.Path))); found {
			_, _ = io.WriteString(w, p.(*process.Process).Logs())
		}
	}))
	t.Cleanup(logs.Close)
	n.ports.Store("127.0.0.1", logs.Listener.Addr().String()) // Every node has this address.

	// The name of t.TempDir may be too long for a socket.
	dir := shortTempDir(t)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", filepath.Join(dir, "socket"))
	must.Succeed(t, err)
	go func() { _ = http.Serve(listener, n) }()
	t.Cleanup(func() { _ = listener.Close() })
	return "--egress-selector-config-file=" + writeFile(t, filepath.Join(dir, "egress.yaml"), fmt.Sprintf(`
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - name: cluster
    connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %q}}}
`, listener.Addr()))
}

func (n *podNetwork) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	address, found := n.ports.Load(r.URL.Hostname())
	if !found {
		http.Error(w, "no such pod", http.StatusBadGateway)
		return
	}
	pod, err := new(net.Dialer).DialContext(r.Context(), "tcp", address.(string))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer func() { _ = pod.Close() }()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = client.Close() }()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(pod, client); _ = pod.Close() }()
	_, _ = io.Copy(client, pod)
}

// podRunner is the container runtime for the pods of the server's image. It runs each as a process, with the pod's
// arguments and its account's token, probes it, and writes its status.
type podRunner struct {
	*cluster.Cluster
	fleet   *simkubelet.Fleet
	network *podNetwork
	binary  string
	// others has the programs of more images.
	others map[string]program
	// realTiming has pods wait out minReadySeconds, and stop on SIGTERM while their object and token still exist.
	realTiming bool
	started    atomic.Int32
	// nextFlag, if set, is given to the next pod alone.
	nextFlag atomic.Pointer[string]
}

// program is what an image runs.
type program struct {
	binary string
	// isUpstream marks kubernetes-sigs/metrics-server, which needs other flags outside a pod.
	isUpstream bool
}

func (r *podRunner) programOf(pod *corev1.Pod) (_ program, found bool) {
	if pod.Spec.Containers[0].Image == image {
		return program{binary: r.binary}, true
	}
	other, found := r.others[pod.Spec.Containers[0].Image]
	return other, found
}

// release lets a deleted pod go, once its process has ended.
func (r *podRunner) release(t *testing.T, pod *corev1.Pod) {
	_, _ = r.pods().Patch(t.Context(), pod.Name, types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`),
		metav1.PatchOptions{})
}

func (r *podRunner) pods() corev1client.PodInterface {
	return r.Client.CoreV1().Pods(metav1.NamespaceSystem)
}

// start runs pods until the test ends.
func (r *podRunner) start(t *testing.T) {
	var running sync.WaitGroup
	stop := map[string]context.CancelFunc{}
	informer := coreinformers.NewPodInformer(r.Client, metav1.NamespaceSystem, 0, cache.Indexers{})
	seen := func(object any) {
		pod := object.(*corev1.Pod)
		if _, known := r.programOf(pod); known && pod.Spec.NodeName != "" && stop[pod.Name] == nil {
			ctx, cancel := context.WithCancel(t.Context())
			stop[pod.Name] = cancel
			running.Go(func() { r.run(ctx, t, pod) })
		}
		if r.realTiming && pod.DeletionTimestamp != nil && stop[pod.Name] != nil {
			stop[pod.Name]()
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: seen, UpdateFunc: func(_, object any) { seen(object) },
		DeleteFunc: func(object any) {
			if name, err := cache.DeletionHandlingObjectToName(object); err == nil && stop[name.Name] != nil {
				stop[name.Name]()
				delete(stop, name.Name)
			}
		},
	})
	must.Succeed(t, err)
	running.Go(func() { informer.RunWithContext(t.Context()) })
	t.Cleanup(running.Wait)
}

func (r *podRunner) run(ctx context.Context, t *testing.T, pod *corev1.Pod) {
	pod = pod.DeepCopy()
	if r.realTiming {
		// It is written with the status, and keeps the pod's token valid while the process stops.
		pod.Finalizers = []string{"example.com/running"}
		defer r.release(t, pod)
	}
	for standin.MarkRunning(pod, r.fleet.Node(pod.Spec.NodeName)) != nil {
		if !pause(ctx, probePeriod) {
			return
		}
	}
	pod.Status.PodIP = fmt.Sprint("10.244.0.", r.started.Add(1))
	pod.Status.PodIPs = []corev1.PodIP{{IP: pod.Status.PodIP}}
	var more []string
	if flag := r.nextFlag.Swap(nil); flag != nil {
		more = append(more, *flag)
	}
	running := pod.Status.ContainerStatuses[0].State
	for ctx.Err() == nil {
		ended := &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled"}
		if limit := pod.Spec.Containers[0].Resources.Limits.Memory(); limit.IsZero() || limit.Value() >= leastMemory {
			pod.Status.ContainerStatuses[0].State = running
			if ended = r.runOnce(ctx, t, pod, more); ended == nil {
				pause(ctx, probePeriod)
				continue
			}
		}
		pod.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: ended}
		if pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
			if pod.Status.Phase = corev1.PodFailed; ended.ExitCode == 0 {
				pod.Status.Phase = corev1.PodSucceeded
			}
			r.writeStatus(ctx, pod, false)
			return
		}
		r.writeStatus(ctx, pod, false)
		pause(ctx, restartDelay)
	}
}

// runOnce returns nil if the container cannot start yet, or its pod is gone.
func (r *podRunner) runOnce(
	ctx context.Context, t *testing.T, pod *corev1.Pod, more []string,
) *corev1.ContainerStateTerminated {
	dir := t.TempDir()
	kubeconfig, port := filepath.Join(dir, "kubeconfig"), must.Get(process.FreePort())
	if r.writeKubeconfig(ctx, pod, kubeconfig) != nil || r.mountCertificate(ctx, pod, dir) != nil {
		return nil
	}
	run, _ := r.programOf(pod)
	args := slices.Concat(pod.Spec.Containers[0].Args, more, []string{"--kubeconfig=" + kubeconfig})
	for i := range args {
		args[i] = strings.Replace(args[i], "=/etc/metrics-server/tls/", "="+dir+"/", 1)
	}
	if args[0] != "doctor" {
		args = append(args, "--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", port), "--cert-dir="+dir)
	}
	if run.isUpstream {
		args = append(args, "--authentication-kubeconfig="+kubeconfig, "--authorization-kubeconfig="+kubeconfig,
			"--metric-resolution=10s", "--kubelet-request-timeout=5s")
	} else if args[0] != "doctor" {
		args = append(args, "--metric-resolution=1s")
	}
	cmd := exec.Command(run.binary, args...)
	p := must.Get(process.Start(cmd, filepath.Join(r.Dir, fmt.Sprint(pod.Name, "-", port, ".log"))))
	defer func() {
		p.Kill()
		if len(process.Races(p.Logs())) > 0 {
			t.Error(p.Logs())
		}
	}()
	r.network.ports.Store(pod.Status.PodIP, fmt.Sprint("127.0.0.1:", port))
	r.network.processes.Store(pod.Name, p)
	isReady, ready := probe(port, "/readyz", http.StatusOK), false
	for written := false; ; {
		if now := isReady(ctx) == nil; now != ready || !written {
			ready, written = now, r.writeStatus(ctx, pod, now)
		}
		select {
		case <-ctx.Done():
			if r.realTiming && t.Context().Err() == nil {
				_ = p.Stop(time.Duration(*pod.Spec.TerminationGracePeriodSeconds) * time.Second)
			}
			return nil
		case <-p.Exited():
			return &corev1.ContainerStateTerminated{ExitCode: int32(cmd.ProcessState.ExitCode()), Message: p.Logs()}
		case <-time.After(probePeriod):
		}
	}
}

// mountCertificate copies the files of the pod's Secret volume, if it has one.
func (r *podRunner) mountCertificate(ctx context.Context, pod *corev1.Pod, dir string) error {
	for _, volume := range pod.Spec.Volumes {
		if volume.Secret == nil {
			continue
		}
		secret, err := r.Client.CoreV1().Secrets(pod.Namespace).Get(ctx, volume.Secret.SecretName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for name, content := range secret.Data {
			if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *podRunner) writeKubeconfig(ctx context.Context, pod *corev1.Pod, path string) error {
	token, err := r.Client.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(ctx, pod.Spec.ServiceAccountName,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
			BoundObjectRef: &authenticationv1.BoundObjectReference{Kind: "Pod", APIVersion: "v1", Name: pod.Name},
		}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"pod": {Server: r.URL, CertificateAuthority: r.CAFile}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"pod": {Token: token.Status.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"pod": {Cluster: "pod", AuthInfo: "pod"}},
		CurrentContext: "pod",
	}, path)
}

func (r *podRunner) writeStatus(ctx context.Context, pod *corev1.Pod, ready bool) (written bool) {
	for i := range pod.Status.Conditions {
		if c := &pod.Status.Conditions[i]; c.Type == corev1.PodReady || c.Type == corev1.ContainersReady {
			c.Status = map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}[ready]
			// Ready for long, so that no rollout waits out minReadySeconds.
			c.LastTransitionTime.Time = time.Now().Add(-time.Minute)
			if r.realTiming {
				c.LastTransitionTime = metav1.Now()
			}
		}
	}
	pod.ResourceVersion, pod.Status.ContainerStatuses[0].Ready = "", ready
	_, err := r.pods().UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err == nil
}

func pause(ctx context.Context, d time.Duration) (goOn bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
