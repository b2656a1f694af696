package plugin

import (
	"context"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/yaml"

	"github.com/metricsserver/metrics-server/internal/clients/plugin/table"
	"github.com/metricsserver/metrics-server/internal/clients/plugin/view"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

type viewCase struct {
	name, command string
	// want has parts of the output, with one space between columns.
	want []string
}

func startTroubles(t *testing.T) (c *cluster, flags string) {
	t.Helper()
	c, flags = startClusterOf(t, "testdata/troubles.yaml")
	return c, " -n payments-prod" + flags
}

func checkViews(t *testing.T, cases []viewCase) {
	t.Helper()
	_, flags := startTroubles(t)
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { expect(t, c.command+flags, 0, c.want...) })
	}
}

func TestSizing(t *testing.T) {
	checkViews(t, []viewCase{
		{
			name:    "the workload that frees most is first, by its busiest replica that is old enough",
			command: "sizing -o wide",
			want: []string{
				"FREED\noversized Deployment app 3 3d 500m - 40m 100m 100m 1200m 1024Mi 2048Mi 200Mi 230Mi 2382Mi " +
					"(an HPA scales on cpu)\n",
			},
		},
		{
			name: "an undersized workload adds, and under a day is marked", command: "sizing undersized",
			want: []string{" 300m 300m* -290m 50Mi - 100Mi 115Mi* -65Mi\n", "\n* Observed for under a day"},
		},
		{
			name: "after an OOM kill the limit counts as the peak", command: "sizing killed",
			want: []string{" 200Mi 200Mi 10Mi 230Mi -30Mi (OOM-killed; raise the memory limit)\n"},
		},
		{
			name: "only a VPA that sets the container's request is named", command: "sizing killed -o json",
			want: []string{
				`"cpuAutoscalers": "VPA/db", "memoryRequestBytes": null`, `"memoryAutoscalers": null, "under`,
			},
		},
		{
			name: "a throttled container keeps its CPU", command: "sizing throttled",
			want: []string{" 80m 200m 0m ", "(throttled)\n"},
		},
		{
			name: "a container that may be throttled keeps its CPU", command: "sizing unmeasured",
			want: []string{" 80m 200m 0m ", "(may be throttled)\n", "--enable-throttling"},
		},
		{
			name: "low usage does not rule out throttling", command: "sizing far-below-limit",
			want: []string{" 80m 2000m 0m ", "(may be throttled)\n"},
		},
		{
			name: "a pod-level limit can throttle too", command: "sizing pod-limit",
			want: []string{" 80m 200m 0m ", "(may be throttled)\n"},
		},
		{
			name: "the user can assume that nothing is throttled", command: "sizing unmeasured --assume-not-throttled",
			want: []string{" 80m 80m 120m "},
		},
		{
			name: "measured throttling counts despite that flag", command: "sizing throttled --assume-not-throttled",
			want: []string{" 80m 200m 0m ", "(throttled)\n"},
		},
		{
			name: "a container that is known not to be throttled frees CPU", command: "sizing unthrottled",
			want: []string{" 80m 80m 120m - - 10Mi 32Mi -32Mi\n"},
		},
		{
			name: "under an hour gives no suggestion", command: "sizing resizing",
			want: []string{
				" 59m ", " 50m - - - 100Mi 90Mi - - (observed for 59m, needs 60m)\n", "(lacks 1 of 1 containers)",
			},
		},
		{
			name: "a pod-level request gives no suggestion for its resource", command: "sizing pod-level",
			want: []string{" 80m - - - - 10Mi 32Mi -32Mi (has a pod-level request)\n"},
		},
		{
			name: "a container without a record says why", command: "sizing nightly",
			want: []string{"(not observed yet; no_metrics)\n"},
		},
		{
			name: "the flags change the rule",
			command: "sizing resizing -o csv --min-observed=1m --cpu-margin=50 --memory-margin=0 --min-memory=0 " +
				"--min-cpu=1m",
			want: []string{",resizing,Pod,app,1,3599,,,,50,75,-75,,,,104857600,94371840,94371840,-94371840,"},
		},
		{
			name: "the total adds up what is freed", command: "sizing",
			want: []string{"\nTOTAL - - - - - - 1010m - - - - 2063Mi"},
		},
	})
}

// Scripts may read CSV by position. These are the headers of release 0.3.0.
func TestNewCSVColumnsAreAtTheEnd(t *testing.T) {
	_, flags := startCluster(t)
	released := map[string]string{}
	must.Succeed(t, yaml.Unmarshal(must.Get(os.ReadFile("testdata/csv-headers.yaml")), &released))
	for _, name := range []string{"containers", "pods", "workloads", "namespaces", "nodes"} {
		_, output := run(t, name+" -o csv"+flags)
		header, _, _ := strings.Cut(output, "\n")
		if !strings.HasPrefix(header+",", released[name]+",") {
			t.Errorf("%s: got the header\n%s\nwant it to begin with\n%s", name, header, released[name])
		}
	}
}

func TestVolumes(t *testing.T) {
	checkViews(t, []viewCase{
		{
			name: "the fullest is first, by space as df has it or by inodes", command: "volumes",
			want: []string{"%USED\n" +
				"shared pod/oversized-7d76c67b4c-2kjph 100Mi 1Mi 99Mi 1% 99% (shared by 2 pods)\n" +
				"data-killed-0 pod/killed-0 100Mi 90Mi 5Mi 94% 1%\n" +
				"nodefs node/ip-10-200-113-207.eu-central-1.compute.internal 100Mi 50Mi 50Mi 50% -\n" +
				"block pod/killed-0 - - - - - (no_volume_stats)\n" +
				"no_volume_stats: the kubelet gives no usage"},
		},
		{
			name: "the data has no total", command: "volumes data-killed-0 -o json",
			want: []string{`"sizeBytes": 104857600, "usedBytes": 94371840,`, "}\n ],\n \"total\": null"},
		},
	})
}

func TestVolumesSaysWhenANamespaceHasNoClaims(t *testing.T) {
	cluster, flags := startTroubles(t)
	cluster.answers["metrics of pods, volumes"] = []byte(`{"kind": "UsageReport"}`)
	expect(t, "volumes"+flags, 0, "\nnodefs ", `Found no claims in namespace "payments-prod"`)
}

func TestTroublesAreShown(t *testing.T) {
	checkViews(t, []viewCase{
		{
			name: "a pod in an OOM loop is the first to be killed", command: "--sort-by memory-limit-percent",
			want: []string{"NEAREST\nkilled-0 ", " (OOM) 12(OOM) app (app: CrashLoopBackOff)\nresizing "},
		},
		{
			name: "a workload names its failing container", command: "workloads killed",
			want: []string{"(app: CrashLoopBackOff)\n"},
		},
		{
			name: "an unschedulable pod reserves nothing", command: "workloads oversized -o wide",
			want: []string{"\noversized Deployment 4 150m 50m 50m 1500m 10% 1500m "},
		},
		{
			name: "an unschedulable pod shows its own request", command: "pods -o wide",
			want: []string{"\noversized-7d76c67b4c-waits - 16.0 ", "\nTOTAL 251m 4410m "},
		},
		{
			name: "the runs of a CronJob are one workload, and a Job with a date is not one", command: "workloads",
			want: []string{"\nnightly CronJob 2 ", "\nmigrate-20260101 Job 1 "},
		},
		{name: "a cordoned node is marked", command: "nodes", want: []string{" 16/110 (cordoned)\n"}},
		{
			name: "during a resize the limit is the one in force", command: "workloads resizing -o csv",
			want: []string{",104857600,90,"},
		},
		{
			name: "a DRA claim is reserved", command: "workloads with-claim -o json",
			want: []string{`"cpuReservedMillicores": 250,`},
		},
	})
}

func TestAListThatOnlyAddsToATableMayFail(t *testing.T) {
	for _, c := range []struct {
		refused, command string
		want             []string
	}{
		{refused: "metrics of pods, absences", command: "pods", want: []string{"TOTAL", "report on absences"}},
		{refused: "metrics of nodes, absences", command: "nodes", want: []string{"TOTAL", "report on absences"}},
		{refused: "metrics of nodes, volumes", command: "volumes", want: []string{"94%", "shows only claims"}},
		{refused: "horizontalpodautoscalers", command: "sizing", want: []string{"TOTAL", "which requests an HPA"}},
		{refused: "verticalpodautoscalers", command: "sizing", want: []string{"TOTAL", "which requests a VPA"}},
		{
			refused: "metrics of pods, throttling", command: "sizing throttled",
			want: []string{"(may be throttled)", "cannot read the report on throttling"},
		},
	} {
		cluster, flags := startTroubles(t)
		cluster.refusals = map[string]int{c.refused: http.StatusInternalServerError}
		expect(t, c.command+flags, 0, c.want...)
	}
}

func TestSizingAndVolumesFailInOneLine(t *testing.T) {
	_, flags := startCluster(t)
	for command, want := range map[string]string{
		"sizing":                      "needs the server that comes with this plugin",
		"volumes":                     "needs the server that comes with this plugin",
		"sizing --min-memory=32":      "from 1Mi to 1Ti",
		"sizing --min-cpu=-1":         "--min-cpu must be",
		"sizing --memory-margin=15%":  "--memory-margin",
		"sizing --cpu-margin=1000000": "from 0 to 1000",
		"sizing --min-observed=-1h":   "must not be negative",
	} {
		output := expect(t, command+flags, 1, "error: ", want)
		if strings.Count(output, "\n") != 1 {
			t.Errorf("%s: got\n%s", command, output)
		}
	}
}

func TestEveryViewFitsAScreenWhateverItIsSortedBy(t *testing.T) {
	_, clusterFlags := startClusterOf(t, "testdata/troubles.yaml")
	for name, v := range map[string]view.View{
		"containers": view.Containers(), "pods": view.Pods(), "workloads": view.Workloads(), "nodes": view.Nodes(),
		"namespaces": view.Namespaces(), "sizing": view.Sizing(), "volumes": view.Volumes(),
	} {
		o := &options{kube: genericclioptions.NewConfigFlags(true), view: v}
		flags := pflag.NewFlagSet(name, pflag.ContinueOnError)
		o.kube.AddFlags(flags)
		must.Succeed(t, flags.Parse(strings.Fields(clusterFlags)))
		o.request.Rule = view.DefaultRule()
		for _, sorted := range v.Columns(o.request) {
			o.sortBy = sorted.Name
			r, err := o.read(t.Context(), newProgress(io.Discard))
			must.Succeed(t, err)
			for _, width := range []int{80, 120} {
				var out strings.Builder
				must.Succeed(t, r.WriteText(&out, table.Style{Width: width, Screen: true, Decorate: true}))
				text := out.String()
				fits := linesOn(width, text) == strings.Count(text, "\n")
				hasColumn := sorted.Show == table.Never || strings.Contains(text, sorted.Header)
				hasName := name != "pods" && name != "containers" || strings.Contains(text, "oversized-7d76c67b") ||
					strings.Contains(text, "oversized-") && strings.Contains(text, "~-2kjph")
				if !fits || !hasColumn || !hasName {
					t.Errorf("%s by %s in %d columns:\n%s", name, sorted.Name, width, text)
				}
			}
		}
	}
}

func TestCtrlCEndsAWriteToAFullPipe(t *testing.T) {
	_, flags := startCluster(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	fullPipe := writerFunc(func([]byte) {
		interrupt()
		<-t.Context().Done()
	})
	streams := genericiooptions.IOStreams{Out: fullPipe, ErrOut: io.Discard}
	code := Main(ctx, "test", strings.Fields("kubectl-usage"+flags), streams)
	if code != 130 {
		t.Errorf("got %d", code)
	}
}
