package rules

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/yaml"

	"github.com/metricsserver/metrics-server/internal/clients/plugin"
	"github.com/metricsserver/metrics-server/internal/extras/custommetrics"
	"github.com/metricsserver/metrics-server/internal/extras/throttling"
	"github.com/metricsserver/metrics-server/test/harness/must"
)

// leadsSomewhere takes a path from the root, with or without an anchor.
func leadsSomewhere(t *testing.T, target string) bool {
	path, anchor, hasAnchor := strings.Cut(target, "#")
	return exists(path) && (!hasAnchor || readPage(t, path).hasAnchor(anchor))
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := manual(t)
	for _, path := range []string{"CHANGELOG.md", "charts/metrics-server/README.md", "hack/compare/README.md"} {
		pages = append(pages, readPage(t, path))
	}
	for _, p := range pages {
		for _, link := range captures(`\]\(([^):]+)\)`, p.prose) {
			if strings.HasPrefix(link, "#") {
				link = filepath.Base(p.path) + link
			}
			if !leadsSomewhere(t, filepath.Join(filepath.Dir(p.path), link)) {
				t.Errorf("%s links to %s", p.path, link)
			}
		}
	}
}

// sources returns the text of each file in some directories, by its path.
func sources(t *testing.T, dirs ...string) map[string]string {
	texts := map[string]string{}
	for _, dir := range dirs {
		must.Succeed(t, fs.WalkDir(os.DirFS(root), dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				texts[path] = read(t, path)
			}
			return err
		}))
	}
	return texts
}

func TestTheCodeNamesPagesThatExist(t *testing.T) {
	for path, text := range sources(t, "charts", "cmd", "hack", "internal", "manifests", "pkg", "tools") {
		for _, target := range captures(`\b(docs/[\w-]+\.md(?:#[\w-]+)?)`, text) {
			if !leadsSomewhere(t, target) {
				t.Errorf("%s names %s", path, target)
			}
		}
	}
}

func TestTheDocsNameFilesThatExist(t *testing.T) {
	const path = `(?m)(?:^|[ \[]|\./)((?:charts|cmd|docs|hack|internal|manifests|pkg|test|tools|\.ci)/[\w./-]*\w)`
	for _, p := range manual(t) {
		paths := captures(path, p.code())
		for _, components := range captures(`VARIANT=([\w,-]+)`, p.code()) {
			for component := range strings.SplitSeq(components, ",") {
				paths = append(paths, "manifests/components/"+component)
			}
		}
		for _, path := range paths {
			if !exists(path) {
				t.Errorf("%s names %s", p.path, path)
			}
		}
	}
}

func TestEveryComponentIsListed(t *testing.T) {
	spans := readPage(t, "docs/installation.md").spans
	for _, component := range must.Get(os.ReadDir(root + "/manifests/components")) {
		if !slices.Contains(spans, component.Name()) {
			t.Errorf("docs/installation.md lacks the component %s", component.Name())
		}
	}
}

func TestTheDocsNameMakeTargetsThatExist(t *testing.T) {
	targets := strings.Fields(strings.Join(captures(`(?m)^([a-z][\w -]*):`, read(t, "Makefile")), " "))
	for _, p := range manual(t) {
		for _, words := range captures(`(?m)\bmake((?: [a-z][\w-]*)+)`, p.code()) {
			for target := range strings.FieldsSeq(words) {
				if !slices.Contains(targets, target) {
					t.Errorf("%s names make %s", p.path, target)
				}
			}
		}
	}
}

// pluginHelp fails if the plugin does not know one of the flags.
func pluginHelp(t *testing.T, args ...string) (help string, ok bool) {
	streams, _, out, _ := genericiooptions.NewTestIOStreams()
	args = slices.Concat([]string{"kubectl-usage"}, args, []string{"--help"})
	code := plugin.Main(t.Context(), "test", args, streams)
	return out.String(), code == 0
}

func TestThePluginTakesTheCommandsOfTheDocs(t *testing.T) {
	for _, p := range manual(t) {
		for _, args := range captures(`(?m)^kubectl usage([^#|\n]*)`, p.code()) {
			help, ok := pluginHelp(t, strings.Fields(args)...)
			for _, word := range append(captures(`^ ([a-z]+)`, args), captures(`--sort-by[ =](\S+)`, args)...) {
				ok = ok && strings.Contains(help, word)
			}
			if !ok {
				t.Errorf("%s shows kubectl usage%s", p.path, args)
			}
		}
	}
}

// A flag is checked where it stands alone, or is passed to the server.
func TestTheDocsNameFlagsThatExist(t *testing.T) {
	const flag = `(--[a-z][a-z-]*)`
	known := []string{
		// Those of Helm, k3s, the kubelet and the control plane.
		"--dry-run", "--force-conflicts", "--reset-then-reuse-values", "--reuse-values", "--skip-tests", "--disable",
		"--disable-components", "--watch-referenced-objects-in-all-namespaces",
		"--housekeeping-interval", "--enable-aggregator-routing", "--horizontal-pod-autoscaler-sync-period",
	}
	known = append(known, captures("(?m)^\\| `"+flag, read(t, "docs/flags.md"))...)
	for _, view := range []string{"pods", "nodes", "doctor"} {
		help, _ := pluginHelp(t, view)
		known = append(known, captures(flag, help)...)
	}
	for _, p := range manual(t) {
		for _, name := range captures(`(?m)(?:^|ARGS=|args[=:] ?\["?)`+flag, p.code()) {
			if !slices.Contains(known, name) {
				t.Errorf("%s names %s", p.path, name)
			}
		}
	}
}

func TestTheDocsNameChartValuesThatExist(t *testing.T) {
	// Another test holds that page to the chart.
	known := captures("(?m)^\\| `([\\w.]+)` \\|", read(t, "charts/metrics-server/README.md"))
	fileOrField := regexp.MustCompile(`^(spec|status|metadata|http)\.|\.(com|io|md|go|yaml|json|txt|crt|key|zip|stat)$`)
	for _, p := range manual(t) {
		names := slices.Concat(
			captures(`--set(?:-json)? '?([\w.]+)=`, p.code()),
			captures(`(?m)^([a-z]\w*(?:\.[a-z]\w*)+)(?:$|: |=)`, strings.Join(p.spans, "\n")))
		for _, block := range p.blocks {
			if strings.HasPrefix(block, "yaml\n# Chart values") {
				names = append(names, captures(`(?m)^(\w+):`, block)...)
			}
		}
		for _, name := range names {
			if !fileOrField.MatchString(name) && !slices.ContainsFunc(known, func(value string) bool {
				return strings.HasPrefix(value+".", name+".") || strings.HasPrefix(name, value+".")
			}) {
				t.Errorf("%s names the chart value %s", p.path, name)
			}
		}
	}
}

func TestTheDocsAndExamplesNameMetricsThatAreServed(t *testing.T) {
	provider := custommetrics.NewProvider(nil, throttling.NewStore(time.Minute))
	var ofPods, external, all []string
	for _, info := range provider.ListAllMetrics() {
		if all = append(all, info.Metric); info.GroupResource.Resource == "pods" {
			ofPods = append(ofPods, info.Metric)
		}
	}
	for _, info := range provider.ListAllExternalMetrics() {
		all, external = append(all, info.Metric), append(external, info.Metric)
	}
	for _, name := range captures("`(\\w+_(?:ratio|bytes|cores|second))`", read(t, "docs/extras.md")) {
		if !slices.Contains(all, name) {
			t.Errorf("docs/extras.md names %s", name)
		}
	}
	for path, text := range sources(t, "docs/examples") {
		var hpa autoscalingv2.HorizontalPodAutoscaler
		if err := yaml.UnmarshalStrict([]byte(text), &hpa); err != nil || len(hpa.Spec.Metrics) == 0 {
			t.Errorf("%s is no HPA with metrics: %v", path, err)
		}
		for _, m := range hpa.Spec.Metrics {
			if m.Pods != nil && !slices.Contains(ofPods, m.Pods.Metric.Name) ||
				m.External != nil && !slices.Contains(external, m.External.Metric.Name) {
				t.Errorf("%s scales on a metric that is not served", path)
			}
		}
	}
}
