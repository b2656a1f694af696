package plugin

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/yaml"
)

// cluster is a fake API server, for states that are hard to create in a real one. test/e2e uses a real one.
type cluster struct {
	// answers has the response bodies. Its keys are such as "pods", "metrics of pods" and "metrics of pods, sizing".
	answers map[string]json.RawMessage
	// failure, unless zero, is the status with which the metrics API answers.
	failure atomic.Int32
	// refusals has an HTTP status to send in place of an answer, by the same keys.
	refusals map[string]int
}

func (c *cluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	status, key := int(c.failure.Load()), filepath.Base(r.URL.Path)
	if strings.Contains(r.URL.Path, "metrics.k8s.io") {
		key = "metrics of " + key
	} else {
		status = 0
	}
	if _, name, found := strings.Cut(r.URL.Query().Get("fieldSelector"), "report="); found {
		key += ", " + name
	}
	status = cmp.Or(status, c.refusals[key])
	if status == 0 && c.answers[key] == nil {
		status = http.StatusBadRequest
	}
	if status != 0 {
		w.WriteHeader(status)
		return
	}
	_, _ = w.Write(c.answers[key])
}

func startCluster(t *testing.T) (c *cluster, flags string) {
	t.Helper()
	return startClusterOf(t, "testdata/cluster.yaml")
}

func startClusterOf(t *testing.T, file string) (c *cluster, flags string) {
	t.Helper()
	c = &cluster{}
	content, err := os.ReadFile(file)
	if err == nil {
		err = yaml.Unmarshal(content, &c.answers)
	}
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	return c, " --kubeconfig=" + os.DevNull + " --server=" + server.URL
}

var spaces = regexp.MustCompile(` +`)

// run returns the exit code and both streams.
func run(t *testing.T, command string) (code int, output string) {
	t.Helper()
	var out strings.Builder
	code = Main(t.Context(), "test", strings.Fields("kubectl-usage "+command),
		genericiooptions.IOStreams{Out: &out, ErrOut: &out})
	return code, out.String()
}

// expect runs a command, and checks that its output contains each part. A part has one space between columns.
func expect(t *testing.T, command string, wantCode int, parts ...string) string {
	t.Helper()
	code, printed := run(t, command)
	output := spaces.ReplaceAllString(printed, " ")
	for _, part := range parts {
		if code != wantCode || !strings.Contains(output, part) {
			t.Errorf("%s: got %d and\n%swant %d and\n%s", command, code, output, wantCode, part)
		}
	}
	return printed
}

func TestViews(t *testing.T) {
	_, flags := startCluster(t)
	for command, parts := range map[string][]string{
		"containers -n shop -o wide": {
			"\nweb-5d-a app 205m 250m 82% 500m 41% 86% 100Mi 512Mi 19% 2048Mi 4% 0 container a 45m 412Mi\n",
			"\nweb-5d-a proxy 20m 50m 40% - - - 61Mi 64Mi 95% 64Mi 95% 3(OOM) sidecar a 31m 3Mi\n",
			"\nweb-5d-b app - 250m - 500m - - - 512Mi - 2048Mi - 0 container b - - (kubelet_timeout)\n",
			"\nmigrating migrate 900m 1000m 90% 1000m 90% ? 10Mi - - - - 0 init a 100m 0Mi\n",
			"\nmigrating app - ", "(PodInitializing)\n",
			"\nkubelet_timeout: the kubelet's response timed out\n",
		},
		"-n shop -o wide": {
			// The init container reserves 1000m, while the HPA goes by 300m.
			"\nweb-5d-a 225m 300m 75% 776m 500m+ 41% 86% 161Mi 576Mi 27% 415Mi 2112Mi 95% 3(OOM) a proxy\n",
			"\nshared 30m 100m 30% 70m 200m 15% - 90Mi 100Mi 90% 10Mi 100Mi 90% 0 a whole-pod\n",
			"\ncrashing - ", " 7(OOM) a app (CrashLoopBackOff)\n", "(Unschedulable)\n",
			// Its metrics lack a container, or are those of an earlier pod of its name.
			"\npartial - ", "\nreplaced - ",
			// The pods that have metrics request 700m.
			"\nTOTAL 1255m 1000m 179% ", "(lacks 5 of 9 pods)\n",
		},
		"-n shop --sort-by memory-limit-percent": {"NEAREST\ncrashing ", "(CrashLoopBackOff)\nweb-5d-a "},
		"workloads -n shop -o wide": {
			"\nweb Deployment 3 325m 100m 225m 900m 54% 3000m 1676m ", "(lacks 1 of 3 pods: kubelet_timeout)\n",
			"\nmigrating Pod 1 900m ", "\ndb StatefulSet 1 - ",
		},
		"workloads web -n shop": {"\nTOTAL 3 325m ", "UNUSED also counts"},
		"namespaces":            {"\nshop 9 1255m 4100m 40% 1846m "},
		"nodes": {
			"\na 2000m 50% 3100m 77% 2200m+ 55% 2048Mi 50% 1252Mi 30% 4324Mi+ 105% 7/110\n",
			"\nb - - 1000m 25% 500m+ 12% - - 576Mi 14% 2112Mi 51% 1/110 (kubelet_timeout)\n",
			// Usage is held against only the nodes that have it.
			"\nTOTAL 2000m 50% 4100m 51% ", "(lacks 1 of 2 nodes: kubelet_timeout)",
		},
		"nodes --group-by pool -o csv": {"name,nodes,cpuMillicores,cpuPercent,",
			"\n'1.30,1,2000,50,3100,77.5,", "\n<none>,1,,,1000,"},
		"-n shop -o json": {
			`"name": "web-5d-a", "cpuMillicores": 224.5, "cpuRequestMillicores": 300, "cpuRequestPercent": 75,`,
			`"throttledPercent": 86,`, `"withoutMetrics": 1, "reason": "kubelet_timeout",`,
		},
	} {
		for line := range strings.Lines(expect(t, command+flags, 0, parts...)) {
			if !strings.Contains(command, "-o") && len(line) > usualWidth+1 {
				t.Errorf("%s: this line is too wide: %s", command, line)
			}
		}
	}
	output := expect(t, "containers -A"+flags, 0, "NAMESPACE POD NAME")
	if strings.Contains(output, "setup") {
		t.Errorf("an init container that has finished has a row:\n%s", output)
	}
}

func TestAServerWithoutReports(t *testing.T) {
	c, flags := startCluster(t)
	for _, report := range []string{"pods, absences", "pods, throttling", "nodes, absences"} {
		delete(c.answers, "metrics of "+report)
	}
	output := expect(t, "--sort-by throttled"+flags, 0, "(no_metrics)", "does not measure throttling")
	if strings.Contains(output, "%THR") {
		t.Errorf("there is a column for throttling:\n%s", output)
	}
	expect(t, "nodes"+flags, 0, "(lacks 1 of 2 nodes: no_metrics)")
}

func TestAFailureIsOneLine(t *testing.T) {
	cluster, flags := startCluster(t)
	closed := httptest.NewServer(nil)
	closed.Close()
	for name, c := range map[string]struct {
		metricsStatus int32
		command, want string
	}{
		"no metrics API": {metricsStatus: http.StatusNotFound, want: "install a metrics server"},
		"a metrics server that is down": {
			metricsStatus: http.StatusServiceUnavailable, command: "nodes", want: "the metrics server is not available",
		},
		"expired credentials":    {metricsStatus: http.StatusUnauthorized, want: "log in again"},
		"a cluster that is down": {command: "--server=" + closed.URL, want: "no answer from the cluster at 127.0.0.1"},
		"an unknown view": {
			command: "deployments", want: "choose from containers, doctor, namespaces, nodes, pods, sizing, volumes,",
		},
		"an unknown workload": {
			command: "workloads nothing", want: `found no workloads named "nothing" in namespace "default"`,
		},
		"a name with its kind":      {command: "sizing deployment/web", want: `give only the name "web"`},
		"an unknown column":         {command: "--sort-by size", want: "choose from namespace, name, cpu,"},
		"an unknown format":         {command: "-o table", want: "choose from wide, json, yaml, csv"},
		"an unknown context":        {command: "--context=nowhere", want: "context: nowhere"},
		"an invalid selector":       {command: "-l a=(", want: "--selector"},
		"a selector for --group-by": {command: "nodes --group-by a=b", want: "the key of one label"},
		"too short an interval":     {command: "-w --interval=1ms", want: "at least 1s"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster.failure.Store(c.metricsStatus)
			output := expect(t, flags+" "+c.command, 1, "error: ", c.want)
			if strings.Count(output, "\n") != 1 {
				t.Errorf("got\n%s", output)
			}
		})
	}
}

func TestWithoutAKubeconfigThereIsNoCluster(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	kube := genericclioptions.NewConfigFlags(false)
	kube.KubeConfig = new(os.DevNull)
	_, err := restConfig(kube)
	if err == nil || !strings.Contains(err.Error(), "set KUBECONFIG") {
		t.Errorf("got %v", err)
	}
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

func TestAWatchOutlastsAFailure(t *testing.T) {
	c, flags := startCluster(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	// The first write is a table, the second an error, and the third a table again.
	var seen []string
	out := writerFunc(func(p []byte) {
		seen = append(seen, string(p))
		switch len(seen) {
		case 1:
			c.failure.Store(http.StatusServiceUnavailable)
		case 2:
			c.failure.Store(0)
		default:
			cancel()
		}
	})
	args := strings.Fields("kubectl-usage namespaces -w --interval=1s -o csv" + flags)
	code := Main(ctx, "test", args, genericiooptions.IOStreams{Out: out, ErrOut: out})
	wantPrefixes := []string{"name,pods,", "error: ", "shop,"}
	if code != 0 || !slices.EqualFunc(seen, wantPrefixes, strings.HasPrefix) {
		t.Errorf("got exit code %d and %q", code, seen)
	}
}
