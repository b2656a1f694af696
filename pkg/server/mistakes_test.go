package server

import (
	"strings"
	"testing"

	"github.com/metricsserver/metrics-server/internal/operation/flags"
)

func TestLikelyMistakesAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"--kubelet-insecure-tls":                                     "set --kubelet-service-account too",
		"--kubelet-insecure-tls false --kubelet-service-account=a/b": "write --kubelet-insecure-tls=false",
		"--kubelet-insecure-tls=false --kubelet-port 1":              "",
		"--kubelet-insecure-tls --v 1 --kubelet-service-account=a/b": "",
		"--tls-secret=a --tls-cert-file=c":                           "--tls-secret is ignored",
		"kubelet-insecure-tls":                                       `"kubelet-insecure-tls" is ignored`,
		"--kubelet-preferred-address-types=Hostname,InternalIp":      `"InternalIp"; write InternalIP`,
		"--kubelet-preferred-address-types=Private":                  "the usual ones are [Hostname",
	} {
		o := NewOptions()
		set := flags.Merge(o.sections)
		if problems := flags.Parse(set, strings.Fields(args)); len(problems) > 0 {
			t.Fatal(problems)
		}
		got := append(flags.Ignored(set, strings.Fields(args)), o.likelyMistakes()...)
		if len(got) != min(len(want), 1) || !strings.Contains(strings.Join(got, ""), want) {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
}
