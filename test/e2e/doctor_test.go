package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
)

// doctor returns what it printed, with one space between words, and whether it found the cluster healthy.
func (e *environment) doctor(ctx context.Context, args ...string) (output string, healthy bool) {
	cmd := exec.CommandContext(ctx, serverBinary(), append([]string{"doctor"}, args...)...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+e.Kubeconfig)
	printed, err := cmd.Output()
	return strings.Join(rows(string(printed)), "\n"), err == nil
}

func (e *environment) doctorSays(wantHealthy bool, args string, parts ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		output, healthy := e.doctor(ctx, strings.Fields(args)...)
		if healthy != wantHealthy {
			return fmt.Errorf("healthy is %t:\n%s", healthy, output)
		}
		return contains(output, parts...)
	}
}

func (e *environment) kubectl(t *testing.T, input, command string) string {
	t.Helper()
	cmd := e.KubectlCommand(t.Context(), strings.Fields(command)...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("kubectl %s: %v: %s", command, err, output)
	}
	return string(output)
}

func TestTheDoctorOfAHealthyCluster(t *testing.T) {
	t.Parallel()
	e := standard(t)
	must.Eventually(t, e.doctorSays(true, "", "ok Metrics for 2 of 2 nodes, from metrics-server "+builtVersion,
		"4 of 4 pods", "runs outside the cluster"))
	must.Eventually(t, e.doctorSays(true, "-n batch", "1 of 1 pod,"))

	must.Eventually(t, e.doctorSays(true, "--after-install", "2 of 2 nodes"))
	must.Succeed(t, e.doctorSays(false, "--after-install --server="+e.withoutReports(t), "2 of 2 nodes",
		"FAULT The installed server has not been seen")(t.Context()))

	// As a kubectl plugin.
	output, err := e.KubectlCommand(t.Context(), "usage", "doctor", "-o", "json").Output()
	var diagnosis struct {
		Healthy  bool
		Findings []struct{ Check, Status string }
	}
	must.Succeed(t, errors.Join(err, json.Unmarshal(output, &diagnosis), same(true, diagnosis.Healthy),
		contains(fmt.Sprint(diagnosis.Findings), "{nodes ok}")))
	must.Succeed(t, e.doctorSays(false, "--as=nobody", "No values were seen")(t.Context()))

	// For a user who may read one namespace's metrics, and nothing else.
	e.kubectl(t, "", "-n batch create role doctor --verb=list --resource=pods.metrics.k8s.io")
	e.kubectl(t, "", "-n batch create rolebinding doctor --role=doctor --user=patient")
	must.Eventually(t, e.doctorSays(true, "--as=patient -n batch", "1 of 1 pod,",
		"unchecked Could not check the APIServices", "Could not check which nodes have metrics",
		"Could not check kubelets' CSRs", "Could not check HPAs"))

	must.Succeed(t, e.doctorSays(false, "--server=https://127.0.0.1:1", "FAULT The cluster cannot be read",
		"connection refused")(t.Context()))
}

const autoscalers = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web}]}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: by-share}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 3
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: by-value}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 3
  metrics: [{type: Resource, resource: {name: cpu, target: {type: AverageValue, averageValue: 1}}}]
`

// withoutReports stands before kube-apiserver, and refuses the report as other metrics servers do.
func (e *environment) withoutReports(t *testing.T) string {
	transport, err := rest.TransportFor(e.Config)
	must.Succeed(t, err)
	target, err := url.Parse(e.Config.Host)
	must.Succeed(t, err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Transport: transport, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		if r.In.Method != http.MethodGet {
			t.Errorf("the doctor sent a %s", r.In.Method)
		}
		r.Out.URL.RawQuery = strings.Replace(r.Out.URL.RawQuery, "report", "unknown", 1)
	}})
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestTheDoctorOfASickCluster(t *testing.T) {
	t.Parallel()
	e := private(t, setup{})
	must.Eventually(t, servesFixture(e.metrics))
	e.Fleet.Node("node-b").SetFault(simkubelet.NoCertificate)
	e.kubectl(t, autoscalers, "-n shop apply -f -")
	must.Eventually(t, e.doctorSays(false, "",
		"FAULT No current metrics for 1 of 2 nodes [no_serving_certificate]: node-b\n",
		"2 of 4 pods [no_serving_certificate]: batch/report, shop/web-2\n",
		"FAULT HPAs select the same pods, so none of them scales: shop/by-share, shop/by-value",
	))
	e.kubectl(t, "", "-n shop delete hpa by-share")
	// The fixture's pods have the Deployment's labels, and no owner.
	must.Eventually(t, e.doctorSays(false, "", "HPAs count the pods of another workload: shop/by-value",
		"also selects the Pod "))
	must.Eventually(t, e.doctorSays(false, "--server="+e.withoutReports(t),
		"FAULT No current metrics for 1 of 2 nodes: node-b",
		"2 of 4 pods: batch/report, shop/web-2", "gives no reasons"))

	e.server.Kill()
	must.Eventually(t, e.doctorSays(false, "", "metrics-server are unavailable"))
	// As through kubectl exec: a user who may read nothing must not hear that all is well.
	must.Succeed(t, e.doctorSays(false, "--as=nobody")(t.Context()))
	e.kubectl(t, "", "-n kube-system delete service metrics-server")
	must.Eventually(t, e.doctorSays(false, "", "are left over, and block the deletion of namespaces",
		"or to delete these APIServices"))
	e.kubectl(t, "", "delete apiservice v1.metrics.k8s.io v1beta1.metrics.k8s.io")
	must.Eventually(t, e.doctorSays(false, "", "APIServices are missing: v1beta1.metrics.k8s.io"))
}

func TestTheVersionIsTheServersOwn(t *testing.T) {
	t.Parallel()
	server := standard(t).server
	body, err := server.Get(t.Context(), "/version")
	must.Succeed(t, errors.Join(err, contains(body, `"gitVersion": "`+builtVersion+`"`)))
	must.Succeed(t, exposes(server, `metrics_server_build_info{version="`+builtVersion+`"} 1`)(t.Context()))
}
