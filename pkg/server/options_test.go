package server

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/metricsserver/metrics-server/internal/operation/flags"
)

func parsed(args string) (*Options, error) {
	o := NewOptions()
	set := flags.Merge(o.sections)
	problems := flags.Parse(set, strings.Fields(args))
	o.complete(set)
	return o, errors.Join(append(problems, o.validateOwn()...)...)
}

func TestDefaultsThatFollowOtherFlags(t *testing.T) {
	for _, c := range []struct {
		args        string
		wantTimeout time.Duration
	}{
		{args: "", wantTimeout: 10 * time.Second},
		{args: "--metric-resolution=15s", wantTimeout: 10 * time.Second},
		{args: "--metric-resolution=5s", wantTimeout: 10 * time.Second},
		{args: "--metric-resolution 1s", wantTimeout: 900 * time.Millisecond},
		{args: "--kubelet-request-timeout=54s", wantTimeout: 54 * time.Second},
	} {
		o, err := parsed(c.args)
		if err != nil || o.kubelet.timeout != c.wantTimeout {
			t.Errorf("%q: got %s and %v, want %s", c.args, o.kubelet.timeout, err, c.wantTimeout)
		}
	}
	o, _ := parsed("--kubeconfig=a --authorization-kubeconfig=b")
	if o.authentication.RemoteKubeConfigFile != "a" || o.authorization.RemoteKubeConfigFile != "b" {
		t.Errorf("got %q and %q", o.authentication.RemoteKubeConfigFile, o.authorization.RemoteKubeConfigFile)
	}
}

// A user may add any of these to the flags of the plain install.
func TestUnusualFlagsAreAccepted(t *testing.T) {
	for _, args := range []string{
		"--kubelet-service-account=b --kubelet-client-certificate=c --kubelet-client-key=k",
		"--kubelet-service-account=a/b --deprecated-kubelet-completely-insecure",
		"stray --kubelet-preferred-address-types=Anything -l a=b",
	} {
		if _, err := parsed(args); err != nil {
			t.Errorf("%q: got %v", args, err)
		}
	}
}

func TestAllBadFlagsAreReportedTogether(t *testing.T) {
	for _, c := range []struct {
		name, args string
		// want has a part of each line of the error.
		want []string
	}{
		{
			name: "unknown flags and bad values",
			args: "--bogus 1 --other --kubelet-port=abc --metric-resolution=500ms --kubelet-source=x -l a=(",
			want: []string{
				"--bogus", "--other", `"abc"`, "at least 1s", "auto, summary or resource", "--node-selector",
			},
		},
		{
			name: "values out of range",
			args: "--metric-resolution=10s --kubelet-request-timeout=14s --kubelet-port=70000 --secure-port=0",
			want: []string{"at most 13.5s", "65535", "--secure-port"},
		},
		{
			name: "a zero timeout, and a key without its certificate",
			args: "--kubelet-request-timeout=0 --kubelet-client-key=k",
			want: []string{"must be positive", "needs --kubelet-client-certificate"},
		},
		{
			name: "TLS flags that exclude each other",
			args: "--kubelet-insecure-tls --kubelet-certificate-authority=a --deprecated-kubelet-completely-insecure",
			want: []string{
				"--kubelet-insecure-tls cannot", "insecure cannot be used with --kubelet-insecure-tls",
				"insecure cannot be used with --kubelet-certificate-authority",
			},
		},
		{
			name: "extras without the Summary",
			args: "--kubelet-source=resource --enable-custom-metrics --enable-ephemeral-storage",
			want: []string{"custom-metrics needs", "ephemeral-storage needs"},
		},
		{
			name: "invalid names of objects",
			args: "--kubelet-service-account=/reader --tls-secret=a/B --tls-service-name=a.b",
			want: []string{"--kubelet-service-account", "NAMESPACE/NAME", "--tls-service-name"},
		},
		{
			name: "logging flags that no longer exist",
			args: "--logtostderr --log_dir=/x -alsologtostderr=true --stderrthreshold INFO --node-name source",
			want: []string{
				"--logtostderr no longer exists: logs always go to standard error. Remove it from the container's args",
				"--log_dir no longer", "-alsologtostderr no longer", "--stderrthreshold no longer",
			},
		},
		{name: "a flag without its value", args: "--kubeconfig", want: []string{"needs an argument"}},
	} {
		_, err := parsed(c.args)
		lines := strings.Split(fmt.Sprint(err), "\n")
		for _, part := range c.want {
			if len(lines) != len(c.want) || !strings.Contains(fmt.Sprint(err), part) {
				t.Errorf("%s: want %d lines, one with %q; got\n%v", c.name, len(c.want), part, err)
			}
		}
	}
}

func TestEveryFlagOfUpstreamExists(t *testing.T) {
	names, err := os.ReadFile("testdata/upstream-flags.txt")
	if err != nil {
		t.Fatal(err)
	}
	set := flags.Merge(NewOptions().sections)
	for name := range strings.FieldsSeq(string(names)) {
		if set.Lookup(strings.TrimPrefix(name, "--")) == nil {
			t.Errorf("%s is missing", name)
		}
	}
}

var update = flag.Bool("update", false, "write docs/flags.md again")

func TestTheFlagReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/flags.md"
	want := flagReference()
	if *update {
		if err := os.WriteFile(path, want, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Errorf("docs/flags.md is out of date (%v); run `make generate`", err)
	}
}

func flagReference() []byte {
	var page bytes.Buffer
	page.WriteString("# Flags\n\n`make generate` writes this page from the code. " +
		"The groups after the first two come from the Kubernetes\n" +
		"libraries; `metrics-server --help` describes those flags.\n")
	sections := NewOptions().sections
	for i, name := range sections.Order {
		own := i < 2
		fmt.Fprintf(&page, "\n## %s\n\n", strings.ToUpper(name[:1])+name[1:])
		if own {
			page.WriteString("| Flag | Default | Meaning |\n|---|---|---|\n")
		} else {
			page.WriteString("| Flag | Default |\n|---|---|\n")
		}
		sections.FlagSets[name].VisitAll(func(f *pflag.Flag) {
			names, value := "`--"+f.Name+"`", strings.Trim(f.DefValue, "[]")
			if f.Shorthand != "" {
				names += ", `-" + f.Shorthand + "`"
			}
			if value == "<nil>" || value == "" {
				value = ""
			} else {
				value = "`" + value + "`"
			}
			if own {
				value += " | " + f.Usage
			}
			if !f.Hidden {
				fmt.Fprintf(&page, "| %s | %s |\n", names, value)
			}
		})
	}
	return page.Bytes()
}
