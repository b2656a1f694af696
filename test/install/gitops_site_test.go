//go:build gitops

package install_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	metrics "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/metricsserver/metrics-server/test/harness/cluster"
	"github.com/metricsserver/metrics-server/test/harness/cluster/process"
	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet/standin"
	"github.com/metricsserver/metrics-server/test/install"
)

const siteNodes = 2

// site is a cluster that runs the pods of the published images.
type site struct {
	operator
	published
	installerPrograms
	network *podNetwork
	nodes   *standin.StandIn
}

func startSite(t *testing.T, files published, installers installerPrograms) *site {
	s := &site{published: files, installerPrograms: installers, network: &podNetwork{}}
	c, err := cluster.Start(t.Context(), cluster.Options{
		AggregatorRouting: true, APIServerFlags: []string{s.network.start(t)}, ControllerManager: true,
		ControllerManagerFlags: []string{
			"--controllers=deployment,replicaset,endpoint,endpointslice,serviceaccount,namespace,garbagecollector",
		},
	})
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, c.Stop()) })
	// A real kubelet remembers for longer what kube-apiserver has allowed.
	review := must.Get(simkubelet.Review(c.Client, c.CA.CertPEM, 10*time.Second))
	fleet := must.Get(simkubelet.Start(simkubelet.Options{
		Certificate: simkubelet.Authority{CA: c.CA}.Issue, SampleInterval: time.Second, Check: review,
	}))
	t.Cleanup(fleet.Close)
	s.nodes = must.Get(standin.Start(t.Context(), c.Client, fleet))
	t.Cleanup(s.nodes.Stop)
	for i := range siteNodes {
		must.Get(s.nodes.AddNode(t.Context(), simkubelet.NodeSpec{Name: fmt.Sprint("node-", i)}))
	}
	s.operator = operator{must.Get(install.NewOperator(t.Context(), c))}
	s.Env = []string{"SSL_CERT_FILE=" + files.caFile}
	runner := &podRunner{Cluster: c, fleet: fleet, network: s.network, others: files.programs, realTiming: true}
	runner.start(t)
	t.Cleanup(func() {
		for name, p := range s.network.processes.Range {
			logOnFailure(t, name.(string), p.(*process.Process))
		}
	})
	return s
}

func logOnFailure(t *testing.T, name string, p *process.Process) {
	if t.Failed() {
		logs := p.Logs()
		t.Logf("the log of %s ends:\n%s", name, logs[max(0, len(logs)-1500):])
	}
}

// daemon runs a program against the cluster until the test ends.
func (s *site) daemon(t *testing.T, env []string, program string, args ...string) {
	dir := t.TempDir()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = append(append(os.Environ(), s.Env...), "KUBECONFIG="+s.Kubeconfig, "HOME="+dir, "TMPDIR="+dir)
	cmd.Env = append(cmd.Env, env...)
	p := must.Get(process.Start(cmd, filepath.Join(dir, "log")))
	t.Cleanup(func() {
		p.Kill()
		logOnFailure(t, program, p)
	})
}

func (s *site) shell(t *testing.T, dir, script string) string {
	t.Helper()
	output, err := s.Shell(t.Context(), dir, script)
	must.Succeed(t, err)
	return output
}

// expectPodsOf keeps the simulated nodes from calling the next pods ready by themselves.
func (s *site) expectPodsOf(wanted setup) { s.nodes.LeaveStatus(s.imageOf(wanted)) }

func (s *site) requestNodes(ctx context.Context) error {
	body, err := s.Client.Discovery().RESTClient().Get().AbsPath("/apis/metrics.k8s.io/v1beta1/nodes").
		Timeout(10 * time.Second).MaxRetries(0).DoRaw(ctx)
	if err != nil {
		return fmt.Errorf("%w: %s", err, body)
	}
	var list metrics.NodeMetricsList
	if err := json.Unmarshal(body, &list); err != nil {
		return err
	}
	if len(list.Items) != siteNodes {
		return fmt.Errorf("%d nodes have metrics", len(list.Items))
	}
	return nil
}

// serves passes once the rollout of an image has ended, every old pod has stopped, and the API answers.
func (s *site) serves(ctx context.Context, wantImage string) error {
	d, err := s.Client.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, "metrics-server", metav1.GetOptions{})
	if err != nil {
		return err
	}
	pods, err := s.Client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	if got := d.Spec.Template.Spec.Containers[0].Image; got != wantImage {
		return fmt.Errorf("the image is %s, want %s", got, wantImage)
	}
	if d.Status.ObservedGeneration < d.Generation || d.Status.UpdatedReplicas != 1 ||
		d.Status.AvailableReplicas != 1 || len(pods.Items) != 1 {
		return fmt.Errorf("the rollout has not ended: %d pods, and %+v", len(pods.Items), d.Status)
	}
	return s.requestNodes(ctx)
}

func (s *site) wantVerified(t *testing.T) {
	t.Helper()
	must.Succeed(t, s.verifiesBy(t, "metrics-server-tls"))
	s.wantRegistered(t, "once verified", "v1.metrics.k8s.io v1beta1.metrics.k8s.io")
	must.Eventually(t, func(ctx context.Context) error {
		_, err := s.Kubectl(ctx, "get", "--raw=/apis/metrics.k8s.io/v1/nodes")
		return err
	})
}

// rotateAndWait returns once the pod serves a certificate of a new CA.
func (s *site) rotateAndWait(t *testing.T) {
	t.Helper()
	pod, _ := s.network.processes.Load(s.live(t, "pods", "{.items[0].metadata.name}"))
	served := func() int { return strings.Count(pod.(*process.Process).Logs(), "Serving the Secret's certificate") }
	before := served()
	s.rotate(t)
	must.Eventually(t, func(context.Context) error {
		if served() == before {
			return errors.New("the pod serves the old certificate")
		}
		return nil
	})
}

func (s *site) wantNamespacesDeleted(t *testing.T) {
	t.Helper()
	s.kubectl(t, "create", "namespace", "short-lived")
	s.kubectl(t, "delete", "namespace", "short-lived", "--timeout="+healingLimit.String())
}

func (s *site) wantNothingLeft(t *testing.T) {
	t.Helper()
	must.Eventually(t, func(context.Context) error {
		names := s.kubectl(t, "get", "--output=name", "apiservices,deployments,pods,services,secrets,"+
			"serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings")
		for name := range strings.FieldsSeq(names) {
			if strings.Contains(name, "metrics") {
				return errors.New(name + " is left")
			}
		}
		return nil
	})
}

// startInjector stands in for cert-manager: it issues upstream's certificate, and keeps the CA in the APIService
// while that has the annotation.
func (s *site) startInjector(t *testing.T) {
	stem := filepath.Join(t.TempDir(), "tls")
	must.Succeed(t, must.Get(s.CA.Serving("metrics-server", "metrics-server.kube-system.svc")).Write(stem))
	s.kubectl(t, "create", "secret", "tls", "issued", "--cert="+stem+".crt", "--key="+stem+".key")
	patch := fmt.Sprintf(`[
		{"op": "test", "path": "/metadata/annotations/cert-manager.io~1inject-ca-from", "value": "kube-system/issued"},
		{"op": "add", "path": "/spec/caBundle", "value": %q}]`, base64.StdEncoding.EncodeToString(s.CA.CertPEM))
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for pause(t.Context(), time.Second) {
			s.Client.Discovery().RESTClient().Patch(types.JSONPatchType).
				AbsPath("/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.metrics.k8s.io").
				Param("fieldManager", "cert-manager-cainjector").Body([]byte(patch)).Do(t.Context())
		}
	})
}
