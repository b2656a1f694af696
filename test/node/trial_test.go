//go:build realnode

package node

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/install"
)

// kubeadmConfig is where kubeadm and kind keep the kubelet's. Its directory is the test's own.
const kubeadmConfig = "/var/lib/kubelet/config.yaml"

// command returns the line of a text that holds part, with the lines that continue it.
func command(t *testing.T, text, part string) string {
	t.Helper()
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", "")) {
		if strings.Contains(line, part) {
			return strings.TrimSpace(line)
		}
	}
	t.Fatalf("no line has %q in:\n%s", part, text)
	return ""
}

// testFirstTenMinutes pastes the commands of the docs and the notes, on a kubelet with kubeadm's
// defaults. It leaves the kubelet so, with a certificate from the cluster.
func (n realNode) testFirstTenMinutes(t *testing.T) {
	n.uninstall(t)
	kubelet := n.kubeletCommand(t, nodeAddress)
	selfSigned := regexp.MustCompile(`(?m)^tls.*\n`).ReplaceAllString(n.expand(t, "kubelet.yaml"), "")
	must.Succeed(t, os.WriteFile(kubeadmConfig, []byte(selfSigned), 0o600))
	restartKubelet := func() {
		n.kubelet.Kill()
		n.kubelet = n.launch(t, append(kubelet, "--config", kubeadmConfig)...)
	}
	restartKubelet()

	checkout := t.TempDir()
	n.shell(t, install.Root, "cp -R Makefile go.mod go.sum charts cmd hack internal pkg tools "+checkout)
	page, err := os.ReadFile(filepath.Join(install.Root, "docs/installation.md"))
	must.Succeed(t, err)
	paste := func(text, part string) string {
		// The test is root already, and has no systemd.
		const stubs = `sudo() { "$@"; }; systemctl() { echo "systemctl $*"; }; `
		return n.shell(t, checkout, stubs+command(t, text, part))
	}
	paste(string(page), "make image VERSION=dev")
	paste(string(page), "images import dist/")
	notes := paste(string(page), "image.reference=localhost/metrics-server:dev")
	untrusted := func(context.Context) error {
		_, err := n.Kubectl(t.Context(), "top", "node", nodeName)
		if err == nil {
			return errors.New("a self-signed certificate was trusted")
		}
		return errors.Join(mentions(err.Error(), "[certificate_not_trusted]"),
			mentions(notes, "[certificate_not_trusted]"))
	}
	must.Eventually(t, untrusted)

	// No registry runs here.
	fromCheckout := strings.ReplaceAll(string(page), "oci://registry.example.com/charts/metrics-server",
		"./charts/metrics-server --set image.reference=localhost/metrics-server:dev")
	paste(fromCheckout, "--kubelet-insecure-tls")
	n.awaitAnswers(t)
	paste(notes, "kubectl top nodes")

	// With the pod that skips gone, only a signed certificate brings values.
	n.helm(t, "", "rollback", "metrics-server", "1")
	must.Succeed(t, mentions(paste(string(page), "serverTLSBootstrap"), "systemctl restart kubelet"))
	restartKubelet()
	must.Eventually(t, func(context.Context) error { return mentions(n.kubectl(t, "get", "csr"), "Pending") })
	request := n.kubectl(t, "get", "csr", "--sort-by=.metadata.creationTimestamp",
		"--output=jsonpath={.items[-1].metadata.name}")
	withName := strings.ReplaceAll(string(page), " NAME\n", " "+request+"\n")
	must.Succeed(t, mentions(paste(withName, "describe csr"), nodeAddress))
	paste(withName, "certificate approve")
	n.awaitRollout(t)
	n.awaitAnswers(t)
	n.checkSafe(t)

	must.Succeed(t, mentions(paste(notes, " test metrics-server"), "Metrics for 1 of 1 node"))
	n.helm(t, "", "uninstall", "metrics-server")
	n.checkNothingLeft(t, installedKinds+",pods,leases")
}
