package install_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/metricsserver/metrics-server/test/harness/cluster"
	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
	"github.com/metricsserver/metrics-server/test/install"
)

const (
	monitoring = "serviceMonitor: {enabled: true}\ndashboard: {enabled: true}\n"
	alertRules = "PrometheusRule/metrics-server"

	// Prometheus has each alert twice. The quick ones show an outage soon. The patient ones must not fire in a healthy
	// cluster, although they wait far less than by default.
	quickAlerts   = `ALERTS{severity="quick",alertstate="firing"}`
	patientAlerts = `ALERTS{severity="patient",alertstate="firing"}`
	patientFor    = 15 * time.Second
)

// alertsWith renders the chart with one severity and one duration for all alerts.
func (o operator) alertsWith(t *testing.T, severity string, duration time.Duration) objects {
	values := monitoring + "prometheusRule:\n  enabled: true\n  alerts:\n"
	for name := range strings.FieldsSeq(o.chart(t, values).field(t, alertRules, "{..alert}")) {
		values += fmt.Sprintf("    %s: {for: %s, severity: %s}\n", name, duration, severity)
	}
	return o.chart(t, values)
}

// TestAlerts runs the chart's ServiceMonitor, alerts and dashboard in a real Prometheus, which scrapes only the server.
func TestAlerts(t *testing.T) {
	t.Parallel()
	l := startCluster(t, must.Get(cluster.BuildServer(t.Context(), t.TempDir())))
	t.Run("the values have their effects", l.testMonitoringValues)
	l.install(t, "")
	quick := l.alertsWith(t, "quick", time.Second)
	p := l.startPrometheus(t, quick, l.alertsWith(t, "patient", patientFor))
	t.Run("churn and a rollout fire none", p.testHealthyCluster)

	applyAgain := func(t *testing.T) {
		l.shell(t, "helm --namespace=kube-system rollback metrics-server 1 --force-conflicts")
	}
	script := func(text string) func(*testing.T) { return func(t *testing.T) { l.shell(t, text) } }
	for _, outage := range []struct {
		name string
		// A nil repair leaves the fault for the next outage.
		cause, repair func(*testing.T)
		want          []string
	}{{
		name:  "the kubelets are down",
		cause: func(*testing.T) { l.setFault(simkubelet.Down) },
		want:  []string{"MetricsServerNodesFailing", "MetricsServerPodsWithheld"},
		repair: func(t *testing.T) {
			p.checkDashboard(t, quick)
			l.setFault(simkubelet.Healthy)
		},
	}, {
		name:   "kube-apiserver cannot reach the replica",
		cause:  l.makeUnreachable,
		want:   []string{"MetricsServerAPIUnavailable"},
		repair: script("k delete pods --selector pod-template-hash"),
	}, {
		name:   "kube-apiserver does not trust the replica",
		cause:  script(l.distrust()),
		want:   []string{"MetricsServerAPIUnavailable"},
		repair: applyAgain,
	}, {
		name:   "the certificate cannot be renewed",
		cause:  l.letCertificateAge,
		want:   []string{"MetricsServerCertificateExpiring"},
		repair: applyAgain,
	}, {
		name:   "the replica cannot list nodes and pods, and so is not ready",
		cause:  script("k delete clusterrolebinding system:metrics-server" + restart),
		want:   []string{"MetricsServerNotReady", "MetricsServerInventoryStale"},
		repair: applyAgain,
	}, {
		name:  "the Secret is missing",
		cause: script("k delete secret metrics-server-tls"),
		want:  []string{"MetricsServerSecretMissing"},
	}, {
		name:  "no replica is running",
		cause: script("k scale deployment metrics-server --replicas=0"),
		want:  []string{"MetricsServerDown"},
	}} {
		passed := t.Run(outage.name, func(t *testing.T) {
			outage.cause(t)
			must.Eventually(t, p.hasAlerts(quickAlerts, outage.want...))
			if outage.repair != nil {
				outage.repair(t)
				l.awaitHealth(t)
				must.Eventually(t, p.hasAlerts(quickAlerts))
			}
		})
		if !passed {
			t.FailNow() // The next would meet this fault too.
		}
	}
}

func (p prometheus) testHealthyCluster(t *testing.T) {
	p.shell(t, "k rollout restart deployment/metrics-server")
	pods := p.Client.CoreV1().Pods(metav1.NamespaceDefault)
	// Each pod lives until the next is made, so that some pod is nearly always too new to have metrics.
	end, churn := time.Now().Add(2*patientFor), time.Tick(500*time.Millisecond)
	for i := 0; time.Now().Before(end); i++ {
		must.Get(pods.Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("job-", i)},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "job", Image: "job"}}},
		}, metav1.CreateOptions{}))
		if i > 0 {
			must.Succeed(t, pods.Delete(t.Context(), fmt.Sprint("job-", i-1), metav1.DeleteOptions{}))
		}
		<-churn
	}
	p.awaitHealth(t)
	must.Succeed(t, p.hasData("max_over_time(metrics_server_withheld_pods[10m]) > 0")(t.Context()))
	must.Succeed(t, p.hasAlerts("last_over_time("+patientAlerts+"[10m])")(t.Context()))
}

// checkDashboard needs nodes and pods that lack metrics, and some requests before that.
func (p prometheus) checkDashboard(t *testing.T, rendered objects) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text := rendered.field(t, "ConfigMap/metrics-server-dashboard", `{.data.kube-system-metrics-server\.json}`)
	must.Succeed(t, json.Unmarshal([]byte(text), &dashboard))
	if len(dashboard.Panels) == 0 {
		t.Fatal("the dashboard has no panels")
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			must.Eventually(t, p.hasData(strings.ReplaceAll(target.Expr, "$__rate_interval", "4m")))
		}
	}
}

// letCertificateAge takes the server's right to write its Secret, and puts a certificate there that has 3 days left.
func (l liveInstall) letCertificateAge(t *testing.T) {
	l.shell(t, `k patch role metrics-server-tls --type=json \
		--patch='[{"op": "replace", "path": "/rules/0/verbs", "value": ["get", "list", "watch"]}]'`)
	must.Eventually(t, func(ctx context.Context) error {
		answer, _ := l.Kubectl(ctx, "--namespace=kube-system", "auth", "can-i", "update", "secret/metrics-server-tls",
			"--as=system:serviceaccount:kube-system:metrics-server")
		if !strings.HasPrefix(answer.Stdout, "no") {
			return fmt.Errorf("kubectl auth can-i says %+v", answer)
		}
		return nil
	})
	secrets := l.Client.CoreV1().Secrets(metav1.NamespaceSystem)
	secret := must.Get(secrets.Get(t.Context(), "metrics-server-tls", metav1.GetOptions{}))
	ca := must.Get(tls.X509KeyPair(secret.Data["ca.crt"], secret.Data["ca.key"]))
	old := must.Get(tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])).Leaf
	old.NotBefore, old.NotAfter = time.Now().AddDate(0, 0, -87), time.Now().AddDate(0, 0, 3)
	signed := must.Get(x509.CreateCertificate(rand.Reader, old, ca.Leaf, old.PublicKey, ca.PrivateKey))
	secret.Data["tls.crt"] = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	must.Get(secrets.Update(t.Context(), secret, metav1.UpdateOptions{}))
}

func (l liveInstall) testMonitoringValues(t *testing.T) {
	const (
		monitor   = "ServiceMonitor/metrics-server"
		withToken = "serviceMonitor: {enabled: true, withToken: true}\n"
		verifying = "{..tlsConfig.ca.*.name} {..tlsConfig.serverName} {..insecureSkipVerify}"
	)
	type valuesCase struct{ name, values, object, field, want, wantError string }
	cases := []valuesCase{{
		name:   "an alert is turned off",
		values: "prometheusRule: {enabled: true, alerts: {MetricsServerDown: {enabled: false}}}",
		object: alertRules, field: "{..rules[0].alert} {..rules[0].for}", want: "MetricsServerNotReady 5m",
	}, {
		name:      "an alert's name is misspelled",
		values:    "prometheusRule: {enabled: true, alerts: {Down: {for: 1m}}}",
		wantError: "the alerts are MetricsServerDown, ",
	}, {
		name:   "cert-manager's CA verifies the server",
		values: withToken + "tls: {type: cert-manager}",
		object: monitor, field: verifying, want: "metrics-server-serving metrics-server.kube-system.svc ",
	}, {
		name: "a given CA verifies the server",
		values: withToken + "tls: {type: existingSecret, existingSecret: {name: own}}\n" +
			fmt.Sprintf("apiService: {caBundle: %q}", l.CA.CertPEM),
		object: "ConfigMap/metrics-server-ca", field: `{.data.ca\.crt}`, want: string(l.CA.CertPEM),
	}, {
		name:      "no token goes to an unverified server",
		values:    withToken + "tls: {type: metrics-server}",
		wantError: "cannot verify",
	}, {
		name:   "an existing Secret's CA verifies the server",
		values: withToken + "tls: {type: existingSecret, existingSecret: {name: own}}",
		object: monitor, field: verifying, want: "own metrics-server.kube-system.svc ",
	}, {
		name:   "tlsConfig replaces the chart's",
		values: "serviceMonitor: {enabled: true, withToken: true, tlsConfig: {caFile: /ca}}",
		object: monitor, field: "{..tlsConfig}", want: `{"caFile":"/ca"}`,
	}, {
		name:   "the dashboard goes where Grafana looks",
		values: "dashboard: {enabled: true, namespace: grafana, labels: {a: b}, annotations: {folder: c}}",
		object: "ConfigMap/metrics-server-dashboard",
		field:  "{..namespace} {..grafana_dashboard} {..labels.a} {..folder}", want: "grafana 1 b c",
	}}
	// Upstream's chart makes a ServiceMonitor only with metrics.enabled. Its users may have no CA for Prometheus.
	for _, tlsType := range []string{"", "metrics-server", "helm", "cert-manager", "existingSecret"} {
		cases = append(cases, valuesCase{
			name: fmt.Sprintf("upstream's values with tls.type=%q need no token and no CA", tlsType),
			values: "metrics: {enabled: true}\nserviceMonitor: {enabled: true}\n" +
				fmt.Sprintf("tls: {type: %q, existingSecret: {name: own}}", tlsType),
			object: monitor, field: "{..tlsConfig} {..bearerTokenFile}", want: `{"insecureSkipVerify":true} `,
		})
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			rendered, err := l.Helm(t.Context(), c.values, "template", "metrics-server", install.Chart, "--values=-",
				"--set=image.reference="+image)
			if c.wantError != "" {
				wantError(t, err, c.wantError)
				return
			}
			must.Succeed(t, err)
			if got := parse(t, rendered).field(t, c.object, c.field); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
