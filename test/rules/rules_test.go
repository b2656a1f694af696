// Package rules holds the project's own rules as tests: who may import what, and
// that the docs match the code.
package rules

import (
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/metricsserver/metrics-server/internal/common/reason"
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
		"cmd/metrics-server":          `^(test/|hack/|go\.etcd\.io/etcd/server|k8s\.io/kubelet|k8s\.io/kubernetes)`,
		"cmd/kubectl-usage":           `^(pkg/|test/|internal/(mainpath|extras)/|k8s\.io/apiserver)`,
		"pkg/api":                     `^(pkg/|internal/mainpath/(kubelet|decode))`,
		"pkg/scraper":                 `^(pkg/(api|server)|internal/mainpath/usage|k8s\.io/(apiserver|metrics))`,
		"pkg/storage":                 `^(pkg/|internal/mainpath/inventory|net/http|k8s\.io/)`,
		"internal/mainpath/decode":    `^(pkg/|internal/mainpath/inventory|net/http|k8s\.io/)`,
		"internal/mainpath/inventory": `^(pkg/|k8s\.io/(apiserver|metrics))`,
		"internal/mainpath/kubelet":   `^(pkg/|internal/mainpath/(inventory|decode))`,
	} {
		if wrong := slices.DeleteFunc(dependencies(t, pkg),
			func(d string) bool { return !regexp.MustCompile(forbidden).MatchString(d) }); len(wrong) > 0 {
			t.Errorf("%s depends on %v", pkg, wrong)
		}
	}
}

func TestTheMainPathImportsNoExtraAndNoClient(t *testing.T) {
	isExtraOrClient := regexp.MustCompile(`^internal/(extras|clients)/`).MatchString
	mainPath := []string{"pkg/scraper", "pkg/storage", "pkg/api", "internal/mainpath/...", "internal/common/..."}
	for _, pkg := range mainPath {
		for _, dependency := range dependencies(t, pkg) {
			if isExtraOrClient(dependency) {
				t.Errorf("%s depends on %s", pkg, dependency)
			}
		}
	}
}

// layers has all packages, from the bottom up. A package may import only those of the rows before its own.
func layers() [][]string {
	return [][]string{
		{
			"internal/common/reason", "internal/common/panics", "internal/common/podresources",
			"internal/operation/openapi", "internal/operation/self", "internal/operation/connections",
		},
		{
			"internal/common/report", "internal/operation/readiness", "internal/operation/servingcert",
			"internal/operation/flags",
		},
		{
			"internal/mainpath/sample", "internal/clients/plugin/snapshot", "internal/clients/plugin/table",
			"internal/clients/doctor",
		},
		{
			"internal/mainpath/inventory", "internal/mainpath/kubelet", "internal/mainpath/decode",
			"internal/clients/plugin/view",
		},
		{"internal/mainpath/usage", "internal/mainpath/match", "internal/extras/throttling", "internal/clients/plugin"},
		{
			"internal/mainpath/wire", "internal/mainpath/gaps", "internal/extras/watchlog",
			"internal/extras/custommetrics", "internal/extras/sizing", "internal/extras/volumes",
		},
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
		if layerOf(pkg) < 0 || !strings.Contains(read(t, "docs/architecture.md"), path.Base(pkg)+"`") {
			t.Errorf("%s lacks a layer here, or its name in docs/architecture.md", pkg)
		}
		for _, importPath := range fields[1:] {
			imported, ours := strings.CutPrefix(importPath, module)
			if ours && layerOf(imported) >= layerOf(pkg) || imported == "unsafe" {
				t.Errorf("%s imports %s", pkg, imported)
			}
		}
	}
}

func read(t *testing.T, file string) string {
	t.Helper()
	content, err := os.ReadFile(root + "/" + file)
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
