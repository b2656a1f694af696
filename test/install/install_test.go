package install_test

import (
	"testing"

	"github.com/metricsserver/metrics-server/test/harness/cluster"
	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/install"
)

const image = "registry.example.com/metrics-server"

// operator adds to install.Operator what only these tests need.
type operator struct {
	*install.Operator
}

// startOperator starts a kube-apiserver that the parts of one test share. It has no controllers and no nodes, so no
// pod runs.
func startOperator(t *testing.T) operator {
	t.Helper()
	c, err := cluster.Start(t.Context(), cluster.Options{})
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, c.Stop()) })
	tools, err := install.NewOperator(t.Context(), c)
	must.Succeed(t, err)
	return operator{tools}
}

// TestInstall checks what the chart, the manifests and make deploy install, and what they refuse.
func TestInstall(t *testing.T) {
	t.Parallel()
	o := startOperator(t)
	t.Run("chart and manifests agree", o.testAgreement)
	t.Run("what the roles add to upstream's", o.testPermissions)
	t.Run("kube-apiserver admits every variant as restricted", o.testAdmission)
	t.Run("the server cannot create a Secret", o.testSecretPermissions)
	t.Run("the safe defaults give way to other values", o.testSafeDefaults)
	t.Run("the server accepts every variant's arguments", o.testArguments)
	t.Run("every value has its effect", o.testValues)
	t.Run("bad values are explained", o.testBadValues)
	t.Run("notes name values without effect", o.testNotes)
	t.Run("a certificate from Helm", o.testHelmCertificate)
	t.Run("a certificate from an existing Secret", o.testExistingSecret)
	t.Run("a distribution's server is left alone", o.testDistributions)
	t.Run("make deploy keeps placement and resources", o.testCarryOver)
	t.Run("make deploy refuses", o.testDeployRefusals)
}

// TestChangingAnInstallation starts from an installation, ours or upstream's. It has its own kube-apiserver, so that it
// can run beside TestInstall.
func TestChangingAnInstallation(t *testing.T) {
	t.Parallel()
	o := startOperator(t)
	t.Run("changing tls.type", o.testChangingTheType)
	t.Run("a swap in two commits, and upstream applied again", o.testTwoCommits)
	t.Run("only a release that replaced another server holds the caBundle", o.testHoldingTheBundle)
	t.Run("migration over an injected CA", o.testMigrationOverInjectedCA)
	t.Run("a reader role that was left behind", o.testLeftOverReaderRole)
	t.Run("upgrading upstream's release", o.testUpgrade)
	t.Run("turning custom metrics on", o.testTurningCustomMetricsOn)
	t.Run("make deploy over upstream", o.testDeployOverUpstream)
}
