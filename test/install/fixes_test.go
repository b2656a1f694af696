package install_test

import (
	"context"
	"crypto/x509/pkix"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/cert"

	"github.com/metricsserver/metrics-server/internal/clients/doctor"
	"github.com/metricsserver/metrics-server/test/harness/cluster"
	"github.com/metricsserver/metrics-server/test/harness/cluster/pki"
	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet/standin"
	"github.com/metricsserver/metrics-server/test/install"
)

// breakage is one way to break an install.
type breakage struct {
	name string
	// script breaks it, with k for kubectl in kube-system. So does do.
	script string
	do     func(*testing.T)
	// want has parts of the one finding. An effect shows that the fault has cost something.
	want []string
	// byHand is the repair where the doctor must print no command. Otherwise its Run line repairs the install.
	byHand func(*testing.T)
	// afterRun does what the doctor's Fix line asks besides.
	afterRun string
}

const restart = "; k delete pods --selector pod-template-hash"

func addFlag(flag string) string {
	return `k patch deployment metrics-server --type=json ` +
		`--patch='[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "` + flag + `"}]'`
}

// distrust is a script that gives kube-apiserver a wrong CA, which the server may not replace.
func (l liveInstall) distrust() string {
	return `k delete clusterrolebinding system:metrics-server-ca-bundle
		k patch apiservice v1beta1.metrics.k8s.io --type=merge --patch='{"spec": {"caBundle": "` +
		base64.StdEncoding.EncodeToString(l.CA.CertPEM) + `"}}'`
}

// lostObjects has the breakages that applying the release again repairs.
func (l liveInstall) lostObjects() []breakage {
	return []breakage{{
		name:   "the Deployment is deleted",
		script: "k delete deployments,replicasets,pods --selector app.kubernetes.io/name=metrics-server",
		want:   []string{"missing: Deployment", "Effect: APIServices"},
	}, {
		name:   "the APIService of v1 is deleted",
		script: "k delete apiservice v1.metrics.k8s.io",
		want:   []string{"FAULT APIServices are missing: v1."},
	}, {
		name:   "the APIService of v1beta1 is deleted",
		script: "k delete apiservice v1beta1.metrics.k8s.io",
		want:   []string{"FAULT APIServices are missing: v1beta1."},
	}, {
		name:   "the Service is deleted",
		script: "k delete service metrics-server",
		want:   []string{"missing: Service kube-system/metrics-server", "Effect: APIServices"},
	}, {
		name:   "the Service has a wrong targetPort",
		script: `k patch service metrics-server --patch='{"spec": {"ports": [{"port": 443, "targetPort": "web"}]}}'`,
		want:   []string{"no port with the name", "Effect: APIServices"},
	}, {
		name:   "the Service has a wrong selector",
		script: "k set selector service metrics-server app=other",
		want:   []string{"do not match the Service's selector", "Effect: APIServices"},
	}, {
		name:   "the kubelet account's binding is deleted",
		script: "k delete clusterrolebinding system:metrics-server-kubelet",
		want: []string{
			"FAULT The server lacks permissions: get nodes/metrics, get nodes/stats",
			"Effect: No current metrics for 2 of 2 nodes [forbidden]",
		},
	}, {
		name:   "the Leases' binding is deleted",
		script: "k delete rolebinding metrics-server-leases",
		want:   []string{"list leases"},
	}, {
		name:   "the caBundle is wrong, and the server may not set it",
		script: l.distrust(),
		want:   []string{"patch apiservices", "Effect: The caBundle does not fit"},
	}, {
		name:   "the kubelet account is deleted",
		script: "k delete serviceaccount metrics-server-kubelet" + restart,
		want:   []string{"missing: ServiceAccount kube-system/metrics-server-kubelet", "[no_kubelet_token]"},
	}, {
		name:   "the main binding is deleted",
		script: "k delete clusterrolebinding system:metrics-server" + restart,
		want:   []string{"list/watch nodes, list/watch pods", "Effect: The server's pod is not ready"},
	}, {
		name:   "the binding for the front proxy's CA is deleted",
		script: "k delete rolebinding metrics-server-auth-reader" + restart,
		want:   []string{"get configmaps", "Effect: The server's pod", "Effect: APIServices"},
	}, {
		name:     "the server's own account is deleted",
		script:   "k delete serviceaccount metrics-server",
		want:     []string{"missing: ServiceAccount kube-system/metrics-server\n", "Then delete the server's pods"},
		afterRun: "k delete pods --selector pod-template-hash",
	}, {
		name:   "the Deployment is scaled to zero",
		script: "k scale deployment metrics-server --replicas=0",
		want:   []string{"scaled to zero", "Effect: APIServices"},
	}, {
		// It is last, since each later pod would wait for the new CA to spread.
		name:   "the Secret is deleted",
		script: "k delete secret metrics-server-tls" + restart,
		want:   []string{"missing: Secret", "Effect: The server's pod is not ready", "Effect: APIServices"},
	}}
}

// decisions has the breakages for which the doctor must print no command, even for a Helm release.
func (l liveInstall) decisions() []breakage {
	script := func(text string) func(*testing.T) { return func(t *testing.T) { l.shell(t, text) } }
	return []breakage{{
		name:   "a kubelet's CSR waits",
		do:     l.awaitCertificate,
		want:   []string{"NOT THE NODE'S OWN: kubernetes.default.svc; csr-a from system:node:a", "[no_serving_cert"},
		byHand: func(t *testing.T) { l.shell(t, "k delete csr csr-a"); l.setFault(simkubelet.Healthy) },
	}, {
		name:   "the kubelets sign their own certificates",
		do:     func(*testing.T) { l.setFault(simkubelet.SelfSigned) },
		want:   []string{"2 of 2 nodes [certificate_not_trusted]", "Fix: decide"},
		byHand: func(*testing.T) { l.setFault(simkubelet.Healthy) },
	}, {
		name:   "a flag is refused",
		script: addFlag("--logtostderr"),
		want:   []string{"refuses its flags", "remove --logtostderr, in the values of the Helm release"},
		byHand: script("k rollout undo deployment/metrics-server"),
	}, {
		name:   "the memory limit is too low",
		script: "k set resources deployment metrics-server --requests=memory=8Mi --limits=memory=16Mi",
		want:   []string{"OOMKilled", "raise resources.limits.memory"},
		byHand: script("k rollout undo deployment/metrics-server"),
	}, {
		name:   "a replica has lost its kubelets",
		do:     l.addBlindReplica,
		want:   []string{"A replica has withdrawn", "Fix: delete the pod"},
		byHand: script("k scale deployment/metrics-server --replicas=1"),
	}, {
		name: "a NetworkPolicy keeps kube-apiserver out",
		script: `echo '{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "deny-all"},
			"spec": {"podSelector": {}}}' | k apply --filename=-`,
		do:     l.makeUnreachable,
		want:   []string{"kube-apiserver cannot reach", "NetworkPolicy deny-all selects them", "TCP port 10250"},
		byHand: script("k delete networkpolicy deny-all" + restart),
	}}
}

// TestTheDoctorsFixes breaks a running install, and checks what the doctor says. It runs each printed command from an
// empty directory. kube-apiserver, the controllers, Helm, kubectl and the server are real. The kubelets are simulated.
func TestTheDoctorsFixes(t *testing.T) {
	t.Parallel()
	binary, err := cluster.BuildServer(t.Context(), t.TempDir())
	must.Succeed(t, err)
	t.Run("commands", func(t *testing.T) {
		t.Parallel()
		l := startCluster(t, binary)
		l.install(t, "")
		l.prove(t, l.lostObjects())
	})
	t.Run("decisions", func(t *testing.T) {
		t.Parallel()
		l := startCluster(t, binary)
		l.install(t, "")
		t.Run("helm test", l.testHelmTest)
		l.prove(t, l.decisions())
		t.Run("a tenant's look-alike is not believed", l.testLookAlike)
	})
}

// liveInstall is an install whose pods run.
type liveInstall struct {
	operator
	runner *podRunner
}

func startCluster(t *testing.T, binary string) liveInstall {
	network := &podNetwork{}
	c, err := cluster.Start(t.Context(), cluster.Options{
		AggregatorRouting: true, APIServerFlags: []string{network.start(t)}, ControllerManager: true,
		ControllerManagerFlags: []string{"--controllers=deployment,replicaset,endpoint,endpointslice,serviceaccount"},
	})
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, c.Stop()) })
	// These kubelets soon forget what kube-apiserver has allowed.
	fleet := must.Get(simkubelet.Start(simkubelet.Options{
		Certificate: simkubelet.Authority{CA: c.CA}.Issue, SampleInterval: time.Second,
		Check: must.Get(simkubelet.Review(c.Client, c.CA.CertPEM, time.Second)),
	}))
	t.Cleanup(fleet.Close)
	nodes := must.Get(standin.Start(t.Context(), c.Client, fleet))
	t.Cleanup(nodes.Stop)
	nodes.LeaveStatus(image)
	for _, name := range []string{"a", "b"} {
		must.Get(nodes.AddNode(t.Context(), simkubelet.NodeSpec{Name: name}))
	}
	l := liveInstall{
		operator: operator{must.Get(install.NewOperator(t.Context(), c))},
		runner:   &podRunner{Cluster: c, fleet: fleet, network: network, binary: binary},
	}
	l.runner.start(t)
	l.shell(t, "kubectl run web --image=web")
	return l
}

func (l liveInstall) install(t *testing.T, values string) {
	l.release(t, "install", values)
	l.awaitHealth(t)
}

// shell runs a script in an empty directory.
func (l liveInstall) shell(t *testing.T, script string) {
	t.Helper()
	_, err := l.Shell(t.Context(), t.TempDir(), `k() { kubectl --namespace=kube-system "$@"; }; `+script)
	must.Succeed(t, err)
}

// doctor returns all that it prints from the first warning or fault on, with one space between words.
func (l liveInstall) doctor(ctx context.Context) (problems string, _ error) {
	streams, _, out, _ := genericiooptions.NewTestIOStreams()
	command := doctor.NewCommand("test", streams)
	command.SetArgs([]string{"--kubeconfig=" + l.Kubeconfig})
	err := command.ExecuteContext(ctx)
	problems = regexp.MustCompile(`(?ms)^(warning|FAULT|unchecked).*`).FindString(out.String())
	return regexp.MustCompile(` +`).ReplaceAllString(problems, " "), err
}

func (l liveInstall) awaitHealth(t *testing.T) {
	t.Helper()
	must.Eventually(t, func(ctx context.Context) error {
		problems, err := l.doctor(ctx)
		if err != nil || problems != "" {
			return fmt.Errorf("the doctor says:\n%s", problems)
		}
		d, err := l.Client.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, "metrics-server", metav1.GetOptions{})
		if err != nil || d.Status.ObservedGeneration < d.Generation || d.Status.UpdatedReplicas < d.Status.Replicas {
			return errors.Join(err, errors.New("the rollout has not ended"))
		}
		top, err := l.Kubectl(ctx, "top", "nodes", "--no-headers")
		if err == nil && (strings.Count(top.Stdout, "Mi") != 2 || top.Stderr != "") {
			err = fmt.Errorf("kubectl top prints %+v", top)
		}
		return err
	})
}

func findingsIn(text string) int { return len(regexp.MustCompile(`(?m)^\w`).FindAllString(text, -1)) }

func (l liveInstall) prove(t *testing.T, all []breakage) {
	for _, b := range all {
		if !t.Run(b.name, func(t *testing.T) { l.proveOne(t, b) }) {
			t.FailNow() // The next would meet this fault too.
		}
	}
}

func (l liveInstall) proveOne(t *testing.T, b breakage) {
	if b.do != nil {
		b.do(t)
	}
	l.shell(t, b.script)
	var problems string
	must.Eventually(t, func(ctx context.Context) error {
		problems, _ = l.doctor(ctx)
		if findingsIn(problems) != 1 {
			return fmt.Errorf("want one finding:\n%s", problems)
		}
		for _, part := range b.want {
			if !strings.Contains(problems, part) {
				return fmt.Errorf("%q is missing from:\n%s", part, problems)
			}
		}
		return nil
	})
	t.Log("\n" + problems)
	command := regexp.MustCompile(`Run: (.*)`).FindStringSubmatch(problems)
	if (command == nil) != (b.byHand != nil) {
		t.Fatalf("the doctor's command is %q", command)
	}
	if b.byHand != nil {
		b.byHand(t)
	} else {
		l.shell(t, command[1]+"\n"+b.afterRun)
	}
	l.awaitHealth(t)
}

// makeUnreachable gives the server's pod an address that the pods' network does not have.
func (l liveInstall) makeUnreachable(t *testing.T) {
	l.shell(t, `k patch $(k get pods --selector pod-template-hash --output=name) --subresource=status --type=merge \
		--patch='{"status": {"podIP": "10.244.9.9", "podIPs": [{"ip": "10.244.9.9"}]}}'`)
}

// addBlindReplica starts a second replica, and then takes from it the CA of every kubelet.
func (l liveInstall) addBlindReplica(t *testing.T) {
	file := writeFile(t, filepath.Join(t.TempDir(), "ca.crt"), string(l.CA.CertPEM))
	l.runner.nextFlag.Store(new("--kubelet-certificate-authority=" + file))
	l.shell(t, "k scale deployment/metrics-server --replicas=2; k rollout status deployment/metrics-server")
	writeFile(t, file, string(must.Get(simkubelet.NewAuthority()).PEM()))
}

func (l liveInstall) setFault(fault simkubelet.Fault) {
	l.runner.fleet.Node("a").SetFault(fault)
	l.runner.fleet.Node("b").SetFault(fault)
}

func (l liveInstall) awaitCertificate(t *testing.T) {
	l.runner.fleet.Node("a").SetFault(simkubelet.NoCertificate)
	subject := pkix.Name{CommonName: "system:node:a", Organization: []string{"system:nodes"}}
	// A real cluster lets its nodes ask.
	l.shell(t, "k create clusterrolebinding nodes --clusterrole=system:node-bootstrapper --group=system:nodes")
	kubelet := must.Get(kubernetes.NewForConfig(must.Get(l.NewUser(subject.CommonName, "system:nodes")).Config))
	names := []string{"a", "kubernetes.default.svc"}
	request := &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: "csr-a"},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request:    must.Get(cert.MakeCSR(must.Get(pki.ECDSAP256()), &subject, names, nil)),
			SignerName: certificatesv1.KubeletServingSignerName,
			Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth},
		},
	}
	must.Eventually(t, func(ctx context.Context) error {
		_, err := kubelet.CertificatesV1().CertificateSigningRequests().Create(ctx, request, metav1.CreateOptions{})
		return err
	})
}

// testLookAlike leaves the cluster without APIServices.
func (l liveInstall) testLookAlike(t *testing.T) {
	l.shell(t, `k delete apiservice v1.metrics.k8s.io v1beta1.metrics.k8s.io
		kubectl create namespace a-tenant
		t() { kubectl --namespace=a-tenant "$@"; }
		t create deployment metrics-server --image=tenant -- server --tls-secret=kube-system/admin-token
		t expose deployment metrics-server --port=443 --labels=app.kubernetes.io/name=metrics-server`)
	problems, err := l.doctor(t.Context())
	if err == nil || !strings.Contains(problems, "no metrics server is registered") ||
		regexp.MustCompile("Run:|a-tenant|admin-token").MatchString(problems) {
		t.Errorf("got %v and:\n%s", err, problems)
	}
}

func (l liveInstall) testHelmTest(t *testing.T) {
	check := func(want string, wantFailure bool) {
		t.Helper()
		output, err := l.Helm(t.Context(), "", "test", "metrics-server", "--logs")
		if (err != nil) != wantFailure || strings.Count(output, want) != 1 || strings.Contains(output, "unchecked") {
			t.Errorf("want %q once, and every check allowed; got %v and:\n%s", want, err, output)
		}
	}
	check("Metrics for 2 of 2 nodes", false)
	l.shell(t, "k delete clusterrolebinding system:metrics-server-kubelet")
	check("every kubelet refuses the server", true)
	l.shell(t, "helm --namespace=kube-system rollback metrics-server 1")
	l.awaitHealth(t)
}

func shortTempDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "install-")
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, os.RemoveAll(dir)) })
	return dir
}

func writeFile(t *testing.T, path, content string) string {
	must.Succeed(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
