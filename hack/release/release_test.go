//go:build release

package release

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/metricsserver/metrics-server/test/harness/cluster/binaries"
)

func TestTwoReleasesOfOneCommitAreTheSame(t *testing.T) {
	tools, err := binaries.Find(t.Context(), os.Stderr, binaries.Helm, binaries.Kubectl)
	if err != nil {
		t.Fatal(err)
	}
	path := strings.Join([]string{
		filepath.Dir(tools[binaries.Helm]), filepath.Dir(tools[binaries.Kubectl]), os.Getenv("PATH"),
	}, string(os.PathListSeparator))
	shell := func(dir, script string) (string, error) {
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "PATH="+path)
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	run := func(dir, script string, want ...string) string {
		t.Helper()
		output, err := shell(dir, script)
		for _, part := range append(want, "") {
			if err != nil || !strings.Contains(output, part) {
				t.Fatalf("%s: %v, want %q in:\n%.3000s", script, err, part, output)
			}
		}
		return output
	}
	// Copies differ in their place and their files' times.
	release := func() (dist, output string) {
		dir := t.TempDir()
		run("../..", fmt.Sprintf(
			"cp -R .goreleaser.yaml LICENSE Makefile go.* charts cmd internal hack manifests pkg '%s'", dir))
		return filepath.Join(dir, "dist"), run(dir,
			"make release VERSION=v1.2.3 REPOSITORY=registry.example.com/team/server "+
				"DOWNLOADS=https://example.com/v1.2.3/ PLUGIN_OS=linux ARCH="+runtime.GOARCH)
	}
	dist, output := release()
	other, _ := release()
	run(dist, fmt.Sprintf("sha256sum --check checksums.txt && diff -r . '%s'", other), "metrics-server-image.tar: OK")

	image := regexp.MustCompile(`registry.example.com/team/server:v1.2.3@(sha256:\w+)`).FindStringSubmatch(output)
	if image == nil {
		t.Fatalf("no image is named:\n%s", output)
	}
	program := "metrics-server-linux-" + runtime.GOARCH
	run(dist, "tar -xOf metrics-server-image.tar index.json", image[1])
	run(dist, "./"+program+" --version", "v1.2.3")
	run(dist, "cat "+program+".cdx.json", "CycloneDX", "pkg:golang/k8s.io/apiserver@")
	run(dist, "helm template metrics-server-1.2.3.tgz", image[0], `app.kubernetes.io/version: 1.2.3`)
	run(dist, "cat metrics-server.yaml", image[0], "--tls-secret")
	run(dist, "cat metrics-server-high-availability.yaml", image[0], "PodDisruptionBudget")
	run(dist, "cat metrics-server-migration.yaml", image[0], "insecureSkipTLSVerify: true")

	archive := "kubectl-usage-linux-" + runtime.GOARCH + ".tar.gz"
	run(dist, "cat usage.yaml", "https://example.com/v1.2.3/"+archive,
		strings.Fields(run(dist, "sha256sum "+archive))[0])
	run(t.TempDir(), fmt.Sprintf("tar -xzf '%s/%s' && test -s LICENSE && PATH=$PWD:$PATH kubectl usage --version",
		dist, archive), "v1.2.3")

	for variable, want := range map[string]string{
		"VERSION=main": "like v1.2.3", "REPOSITORY=server": "REGISTRY/NAME",
		"REPOSITORY=a.example.com/b:v1": "with no tag",
		"PLUGIN_OS=linux/amd64":         "separated by commas",
		"DOWNLOADS=example.com":         "must be a URL",
	} {
		if output, err := shell(filepath.Dir(dist), "make release VERSION=v1.2.3 "+variable); err == nil ||
			!strings.Contains(output, want) {
			t.Errorf("with %s: got %v and %s", variable, err, output)
		}
	}
}
