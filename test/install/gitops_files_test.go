//go:build gitops

package install_test

import (
	"archive/tar"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	ociv1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/metricsserver/metrics-server/test/harness/cluster/binaries"
	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/install"
)

const (
	currentVersion, previousVersion, upstreamVersion = "0.4.0", "0.3.0", "3.13.1"

	previousImage = "registry.example.com/previous"
	upstreamImage = "registry.example.com/metrics-server/metrics-server"
	brokenImage   = "registry.example.com/broken"
)

// published is what a user without a checkout can reach.
type published struct {
	// charts is the registry's address and path, which has the chart of each origin.
	charts string
	// downloads is the URL of the manifests: ours, previous.yaml, and upstream's components.yaml.
	downloads string
	// currentImage is the one that `make publish` pushed.
	currentImage string
	programs     map[string]program
	// previousCheckout has the previous release's source.
	previousCheckout string
	// caFile has the certificate of the registry and the downloads.
	caFile string
}

func (p published) imageOf(s setup) string {
	if s.neverReady {
		return brokenImage
	}
	return map[origin]string{current: p.currentImage, previous: previousImage, upstream: upstreamImage}[s.origin]
}

func (s setup) chartVersion() string {
	return map[origin]string{current: currentVersion, previous: previousVersion, upstream: upstreamVersion}[s.origin]
}

// values returns the chart's values as one line of YAML. The published chart needs none.
func (s setup) values() string {
	var values []string
	if s.origin == previous {
		values = append(values, fmt.Sprintf("image: {reference: %q}", previousImage))
	}
	if s.neverReady {
		values = append(values, fmt.Sprintf("image: {reference: %q}", brokenImage))
	}
	if s.migration {
		values = append(values, "migration: {enabled: true}")
	}
	if s.customMetrics {
		values = append(values, "customMetrics: {enabled: true}")
	}
	if s.tlsType != "" {
		values = append(values, "tls: {type: "+s.tlsType+"}")
	}
	return "{" + strings.Join(values, ", ") + "}"
}

// publish runs `make publish` in a copy of the checkout, and puts the other two origins beside it.
func publish(t *testing.T) published {
	peer, release := os.Getenv("PEER"), os.Getenv("RELEASE")
	if !filepath.IsAbs(peer) || !filepath.IsAbs(release) {
		t.Fatal("set PEER to upstream's binary, and RELEASE to a checkout of the last release, as absolute paths")
	}
	dir := t.TempDir()
	mux := http.NewServeMux()
	mux.Handle("/v2/", registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	mux.Handle("/", http.FileServer(http.Dir(filepath.Join(dir, "dist"))))
	server := httptest.NewUnstartedServer(mux)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	host := server.Listener.Addr().String()
	p := published{charts: host + "/charts", downloads: server.URL, previousCheckout: release}
	p.caFile = writeFile(t, filepath.Join(dir, "ca.crt"),
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))

	tools := must.Get(binaries.Find(t.Context(), os.Stderr, binaries.Helm, binaries.Kubectl))
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", `
		cp -R Makefile go.* charts cmd internal hack manifests pkg "$DIR"
		cp -R test/install/testdata/upstream "$RELEASE/manifests/base" "$DIR"
		cd "$DIR"
		go build -C "$RELEASE" -buildvcs=false -o "$DIR/previous" ./cmd/metrics-server
		make publish REPOSITORY="$HOST/metrics-server" VERSION="v$CURRENT" ARCH="$ARCHITECTURE"
		helm package "$RELEASE/charts/metrics-server" --version "$PREVIOUS"
		helm package upstream --version "$UPSTREAM"
		for chart in *.tgz; do helm push "$chart" "oci://$HOST/charts"; done
		helm template metrics-server upstream --set asManifests=true >dist/components.yaml
		kubectl kustomize base | sed 's|image: .*|image: registry.example.com/previous|' >dist/previous.yaml`)
	cmd.Dir = install.Root
	cmd.Env = append(os.Environ(), "DIR="+dir, "HOST="+host, "ARCHITECTURE="+runtime.GOARCH, "MAKEFLAGS=",
		"CURRENT="+currentVersion, "PREVIOUS="+previousVersion, "UPSTREAM="+upstreamVersion, "SSL_CERT_FILE="+p.caFile,
		"PATH="+filepath.Dir(tools[binaries.Helm])+":"+filepath.Dir(tools[binaries.Kubectl])+":"+os.Getenv("PATH"))
	output, err := cmd.CombinedOutput()
	found := regexp.MustCompile(`Published (\S+),`).FindSubmatch(output)
	if err != nil || found == nil {
		t.Fatalf("publishing: %v\n%s", err, output)
	}
	p.currentImage = string(found[1])
	p.programs = map[string]program{
		p.currentImage: {binary: pull(t, p.currentImage, server.Client().Transport)},
		previousImage:  {binary: filepath.Join(dir, "previous")},
		upstreamImage:  {binary: peer, isUpstream: true},
		brokenImage:    {binary: "false"},
	}
	return p
}

// pull returns the path of an image's program.
func pull(t *testing.T, reference string, transport http.RoundTripper) string {
	pulled := must.Get(remote.Image(must.Get(name.ParseReference(reference)), remote.WithTransport(transport),
		remote.WithPlatform(ociv1.Platform{OS: "linux", Architecture: runtime.GOARCH})))
	files := tar.NewReader(mutate.Extract(pulled))
	for {
		header, err := files.Next()
		must.Succeed(t, err)
		if filepath.Base(header.Name) == "metrics-server" {
			path := filepath.Join(t.TempDir(), "metrics-server")
			must.Succeed(t, os.WriteFile(path, must.Get(io.ReadAll(files)), 0o700))
			return path
		}
	}
}

// documented returns the block of commands in a page of the docs that has some text.
func documented(t *testing.T, page, text string) string {
	t.Helper()
	for block := range strings.SplitSeq(readFile(t, install.Root+"/docs/"+page), "```") {
		if commands, isShell := strings.CutPrefix(block, "sh\n"); isShell && strings.Contains(commands, text) {
			return strings.ReplaceAll(commands, " components.yaml", ` "$DOWNLOADS/components.yaml"`)
		}
	}
	t.Fatalf("docs/%s has no commands with %q", page, text)
	return ""
}
