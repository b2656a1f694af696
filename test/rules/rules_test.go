// Package rules holds the project's own rules as tests: who may import what, and
// that the docs match the code.
package rules

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/metricsserver/metrics-server/internal/reason"
)

const module = "github.com/metricsserver/metrics-server/"

// dependencies returns all that a package imports, directly or not. Our own
// packages come without the module's path.
func dependencies(t *testing.T, pkg string) []string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{join .Deps " "}}`, module+pkg).Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("listing %s: %v", pkg, err)
	}
	return strings.Fields(strings.ReplaceAll(string(out), module, ""))
}

func TestDataMovesOneWay(t *testing.T) {
	for pkg, forbidden := range map[string]string{
		"cmd/metrics-server": `^(test/|hack/|go\.etcd\.io/etcd/server|k8s\.io/kubelet|k8s\.io/kubernetes)`,
		"cmd/kubectl-usage":  `^(pkg/|test/|internal/(inventory|usage|kubelet|decode|throttling)|k8s\.io/apiserver)`,
		"pkg/api":            `^(pkg/(scraper|server)|internal/(kubelet|decode))`,
		"pkg/scraper":        `^(pkg/(api|server)|internal/usage|k8s\.io/(apiserver|metrics))`,
		"pkg/storage":        `^(pkg/|internal/inventory|net/http|k8s\.io/)`,
		"internal/decode":    `^(pkg/|internal/inventory|net/http|k8s\.io/)`,
		"internal/inventory": `^(pkg/|k8s\.io/(apiserver|metrics))`,
		"internal/kubelet":   `^(pkg/|internal/(inventory|decode))`,
	} {
		if wrong := slices.DeleteFunc(dependencies(t, pkg),
			func(d string) bool { return !regexp.MustCompile(forbidden).MatchString(d) }); len(wrong) > 0 {
			t.Errorf("%s depends on %v", pkg, wrong)
		}
	}
}

// layers is the drawing in docs/architecture.md, from the bottom up.
func layers() [][]string {
	return [][]string{
		{"internal/reason", "internal/panics", "internal/openapi", "internal/podresources",
			"internal/self", "internal/connections"},
		{"internal/readiness", "internal/servingcert", "internal/flags", "internal/report"},
		{"internal/sample", "internal/plugin/snapshot", "internal/plugin/table", "internal/doctor"},
		{"internal/inventory", "internal/kubelet", "internal/decode", "internal/plugin/view"},
		{"internal/usage", "internal/match", "internal/throttling", "internal/plugin"},
		{"internal/wire", "internal/watchlog", "internal/custommetrics", "internal/gaps",
			"internal/extras/sizing", "internal/extras/volumes"},
		{"pkg/storage"},
		{"pkg/scraper", "pkg/api", "internal/extras/fullsummary"},
		{"pkg/server"},
		{"cmd/metrics-server", "cmd/kubectl-usage"},
	}
}

func TestAPackageImportsOnlyLowerLayers(t *testing.T) {
	layerOf := func(pkg string) int {
		return slices.IndexFunc(layers(), func(layer []string) bool { return slices.Contains(layer, pkg) })
	}
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`,
		module+"cmd/...", module+"pkg/...", module+"internal/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		pkg := strings.TrimPrefix(fields[0], module)
		if layerOf(pkg) < 0 || !strings.Contains(read(t, "docs/architecture.md"), pkg) {
			t.Errorf("%s lacks a layer, here or in docs/architecture.md", pkg)
		}
		for _, path := range fields[1:] {
			imported, ours := strings.CutPrefix(path, module)
			if ours && layerOf(imported) >= layerOf(pkg) || path == "unsafe" {
				t.Errorf("%s imports %s", pkg, imported)
			}
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(root + "/" + path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestMainImportsOnlyTheServer(t *testing.T) {
	if imports := regexp.MustCompile(regexp.QuoteMeta(module)+`[\w/]+`).FindAllString(
		read(t, "cmd/metrics-server/main.go"), -1); !slices.Equal(imports, []string{module + "pkg/server"}) {
		t.Errorf("main imports %v", imports)
	}
}

func TestTheModuleCanBeInstalled(t *testing.T) {
	if regexp.MustCompile(`(?m)^(replace|exclude)\b`).MatchString(read(t, "go.mod")) {
		t.Error("go install refuses a module with replace or exclude lines")
	}
}

func TestEveryReasonHasAnEntry(t *testing.T) {
	page := read(t, "docs/troubleshooting.md")
	for why := range reason.All() {
		if why.Cause() == "" || why.Advice() == "" || !strings.Contains(page, "\n| `"+why.String()+"` |") {
			t.Errorf("reason %d (%s) lacks its wording, or its entry in docs/troubleshooting.md", why, why)
		}
	}
}
