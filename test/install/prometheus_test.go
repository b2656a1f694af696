package install_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/metricsserver/metrics-server/test/harness/cluster/binaries"
	"github.com/metricsserver/metrics-server/test/harness/cluster/process"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

// prometheus is a real Prometheus. The test does the Prometheus Operator's part: it turns the ServiceMonitor into a
// scrape configuration, and lists the pods as its targets.
type prometheus struct {
	liveInstall
	url string
	// caSecret and caKey say where the ServiceMonitor has its CA, which is copied to caFile.
	caSecret, caKey, caFile string
	// addresses has the loopback address of each pod that has run, by its name.
	addresses *sync.Map
	// impostor is the address of one more target, which has a certificate of its own.
	impostor string
}

// startPrometheus takes its scrape configuration from the first rendering of the chart, and its rules from all.
func (l liveInstall) startPrometheus(t *testing.T, renderings ...objects) prometheus {
	monitor := func(field string) string {
		return renderings[0].field(t, "ServiceMonitor/metrics-server", "{.spec.endpoints[0]."+field+"}")
	}
	impostor := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("Prometheus sent a request, and so its token, to a server with another certificate")
	}))
	impostor.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	impostor.StartTLS()
	t.Cleanup(impostor.Close)

	dir, address := t.TempDir(), fmt.Sprint("127.0.0.1:", must.Get(process.FreePort()))
	p := prometheus{
		liveInstall: l, url: "http://" + address, addresses: &sync.Map{}, impostor: impostor.Listener.Addr().String(),
		caSecret: monitor("tlsConfig.ca.secret.name"), caKey: monitor("tlsConfig.ca.secret.key"),
		caFile: filepath.Join(dir, "ca.crt"),
	}
	must.Succeed(t, p.copyCA(t.Context()))
	discovery := httptest.NewServer(http.HandlerFunc(p.listTargets))
	t.Cleanup(discovery.Close)

	for i, rendering := range renderings {
		rules := must.Get(yaml.Marshal(rendering["PrometheusRule/metrics-server"].Object["spec"]))
		writeFile(t, filepath.Join(dir, fmt.Sprint(i, ".rules")), string(rules))
	}
	l.shell(t, `k create serviceaccount prometheus
		k create clusterrole prometheus --verb=get --non-resource-url=/metrics
		k create clusterrolebinding prometheus --clusterrole=prometheus --serviceaccount=kube-system:prometheus`)
	config := writeFile(t, filepath.Join(dir, "prometheus.yaml"), fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: ["*.rules"]
scrape_configs:
  - job_name: metrics-server
    scheme: %s
    metrics_path: %s
    bearer_token: %s
    tls_config: {ca_file: %q, server_name: %q, insecure_skip_verify: %t}
    http_sd_configs: [{url: %q, refresh_interval: 1s}]
`, monitor("scheme"), monitor("path"), strings.TrimSpace(l.kubectl(t, "create", "token", "prometheus")),
		p.caFile, monitor("tlsConfig.serverName"), monitor("tlsConfig.insecureSkipVerify") == "true", discovery.URL))

	program := must.Get(binaries.Find(t.Context(), os.Stderr, binaries.Prometheus))[binaries.Prometheus]
	running := must.Get(process.Start(exec.Command(program, "--config.file="+config,
		"--storage.tsdb.path="+filepath.Join(dir, "data"), "--web.listen-address="+address), filepath.Join(dir, "log")))
	t.Cleanup(running.Kill)
	ctx, cancel := context.WithTimeout(t.Context(), must.Patience)
	defer cancel()
	must.Succeed(t, running.WaitUntil(ctx, p.hasData("metrics_server_api_available == 1")))
	must.Succeed(t, running.WaitUntil(ctx, p.hasData(`up{pod="impostor"} == 0`)))
	return p
}

func (p prometheus) copyCA(ctx context.Context) error {
	secret, err := p.Client.CoreV1().Secrets(metav1.NamespaceSystem).Get(ctx, p.caSecret, metav1.GetOptions{})
	if err != nil {
		return err
	}
	return os.WriteFile(p.caFile, secret.Data[p.caKey], 0o600)
}

// listTargets answers Prometheus's HTTP service discovery. Like the Operator, it includes pods that are not ready.
func (p prometheus) listTargets(w http.ResponseWriter, r *http.Request) {
	type group struct {
		Targets []string          `json:"targets"`
		Labels  map[string]string `json:"labels"`
	}
	target := func(pod, address string) group {
		labels := map[string]string{"namespace": "kube-system", "service": "metrics-server", "pod": pod}
		return group{Targets: []string{address}, Labels: labels}
	}
	pods, err := p.runner.pods().List(r.Context(), metav1.ListOptions{LabelSelector: "pod-template-hash"})
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	groups := []group{target("impostor", p.impostor)}
	for _, pod := range pods.Items {
		if address, found := p.runner.network.ports.Load(pod.Status.PodIP); found {
			p.addresses.Store(pod.Name, address)
		}
		if address, found := p.addresses.Load(pod.Name); found {
			groups = append(groups, target(pod.Name, address.(string)))
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(must.Get(json.Marshal(groups)))
}

// series is one result of a query.
type series struct {
	Metric map[string]string
	// Value has a time and a number.
	Value [2]json.RawMessage
}

func (p prometheus) query(ctx context.Context, expression string) ([]series, error) {
	address := p.url + "/api/v1/query?query=" + url.QueryEscape(expression)
	response, err := http.DefaultClient.Do(must.Get(http.NewRequestWithContext(ctx, http.MethodGet, address, nil)))
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	var answer struct {
		Error string
		Data  struct{ Result []series }
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	if err == nil && answer.Error != "" {
		err = fmt.Errorf("%s: %s", expression, answer.Error)
	}
	return answer.Data.Result, err
}

func (p prometheus) hasData(expression string) func(context.Context) error {
	return func(ctx context.Context) error {
		result, err := p.query(ctx, expression)
		if err == nil && (len(result) == 0 || string(result[0].Value[1]) == `"NaN"`) {
			return fmt.Errorf("%s has no data", expression)
		}
		return err
	}
}

// hasAlerts is the condition that a query for ALERTS gives exactly the alerts of these names.
func (p prometheus) hasAlerts(expression string, want ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		result, err := p.query(ctx, expression)
		names := map[string]bool{}
		for _, alert := range result {
			names[alert.Metric["alertname"]] = true
		}
		got := slices.Sorted(maps.Keys(names))
		if err == nil && !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("%s gives %v, want %v", expression, got, want)
		}
		return err
	}
}
