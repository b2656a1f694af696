package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet/standin"
)

// usageRow has some of the keys of kubectl usage -o json.
type usageRow struct {
	Name                                                  string
	CPURequestMillicores, CPULimitMillicores              int64
	MemoryRequestBytes, MemoryLimitBytes                  int64
	CPURequestPercent, MemoryRequestPercent               float64
	CPULimitPercent, MemoryLimitPercent, ThrottledPercent float64
	CPUSuggestedMillicores, CPUFreedMillicores            float64
}

// firstRow runs kubectl usage.
func (e *environment) firstRow(t *testing.T, arguments string) usageRow {
	t.Helper()
	output, err := e.Kubectl(t.Context(), strings.Fields("usage "+arguments+" -o json")...)
	must.Succeed(t, err)
	var table struct{ Items []usageRow }
	must.Succeed(t, json.Unmarshal([]byte(output.Stdout), &table))
	return append(table.Items, usageRow{})[0]
}

func (e *environment) usageSays(arguments string, parts ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		output, err := e.Kubectl(ctx, strings.Fields("usage "+arguments)...)
		return errors.Join(err, contains(strings.Join(rows(output.Stdout+output.Stderr), "\n")+"\n", parts...))
	}
}

func TestKubectlUsage(t *testing.T) {
	t.Parallel()
	e := standard(t)
	for arguments, parts := range map[string][]string{
		"-n shop": {"\nweb-1 210m - - - - 80Mi ", "(Pending)\n", "\nTOTAL 585m ",
			"(lacks 1 of 4 pods: Pending)"},
		"containers -A -l app=db -o wide": {"\nshop db db 50m ", "\nshop db backup 5m ",
			" sidecar node-a 0m 0Mi\nTOTAL 55m "},
		"pods -A --node node-b --sort-by memory": {"\nbatch report 1500m ", "\nshop web-2 320m ", "\nTOTAL 1820m "},
		"namespaces":                             {"\nbatch 1 1500m ", "\nshop 4 585m "},
		"nodes --group-by zone":                  {"\neast 1 365m 2% ", "\nwest 1 1920m 12% ", " 4/220\n"},
		"nodes node-b":                           {"\nTOTAL 1920m 12% ", " 2/110\n"},
	} {
		must.Eventually(t, e.usageSays(arguments, parts...))
	}
	for typed, want := range map[string]string{
		"work": "workloads", "-n sh": "shop\n", "--context l": "local\n", "pods -n shop web": "web-1\nweb-2\n",
		"nodes --group-by z": "zone\n", "--node node-a": "node-a\n",
		"--sort-by memory-limit-": "memory-limit-percent\n",
	} {
		must.Succeed(t, contains(e.kubectl(t, "", "__complete usage "+typed), want))
	}
}

func TestKubectlUsageSizing(t *testing.T) {
	t.Parallel()
	e := standard(t)
	must.Eventually(t, e.usageSays("sizing report -n batch", ", needs 60m)", "(lacks 1 of 1 containers)"))
	must.Eventually(t, func(context.Context) error {
		row := e.firstRow(t, "sizing report -n batch --min-observed=1s")
		if math.Abs(row.CPUSuggestedMillicores/1500-1) > 0.15 || row.CPUFreedMillicores != -row.CPUSuggestedMillicores {
			return fmt.Errorf("for a container that uses 1500m and requests none, got %+v", row)
		}
		return nil
	})
	output, err := e.Kubectl(t.Context(), "usage", "volumes")
	if err == nil || contains(output.Stderr, "give it --enable-ephemeral-storage") != nil {
		t.Errorf("with no extra, got %+v and %v", output, err)
	}
}

func TestKubectlUsageVolumes(t *testing.T) {
	t.Parallel()
	e := extras(t)
	must.Eventually(t, e.usageSays("volumes -n shop", "\ndb-data pod/db 1000Mi 750Mi 250Mi 75% 10%\n", "nodefs node/"))

	e.kubectl(t, "", "-n shop create role volumes --verb=list --resource=pods.metrics.k8s.io")
	e.kubectl(t, "", "-n shop create rolebinding volumes --role=volumes --user=tenant-of-shop")
	must.Eventually(t, e.usageSays("volumes -n shop --as tenant-of-shop", "\ndb-data "))
	if output := e.kubectl(t, "", "usage volumes -n shop --as tenant-of-shop"); strings.Contains(output, "node/") {
		t.Errorf("a user who may not read nodes got\n%s", output)
	}
}

func TestKubectlUsageForAUserOfOneNamespace(t *testing.T) {
	t.Parallel()
	e := standard(t)
	e.kubectl(t, "", "-n batch create role usage --verb=list --resource=pods,pods.metrics.k8s.io")
	e.kubectl(t, "", "-n batch create rolebinding usage --role=usage --user=analyst")
	for _, view := range []string{"containers", "pods", "workloads", "namespaces"} {
		must.Eventually(t, e.usageSays(view+" --as analyst -n batch", " 1500m "))
	}
	must.Eventually(t, e.usageSays("sizing --as analyst -n batch", "\nreport ", "which requests an HPA scales on"))
	for arguments, want := range map[string]string{
		"namespaces": "with -n\n", "-n shop": `in the namespace "shop"`, "nodes": "cannot list nodes",
	} {
		output, err := e.Kubectl(t.Context(), strings.Fields("usage "+arguments+" --as analyst")...)
		if err == nil || output.Stdout != "" || strings.Count(output.Stderr, "\n") != 1 ||
			contains(output.Stderr, "forbidden", want) != nil {
			t.Errorf("%s: got %+v and %v", arguments, output, err)
		}
	}
}

// usageAgreesWithDescribe compares requests and limits, and their percentages.
func (e *environment) usageAgreesWithDescribe(t *testing.T, node string) error {
	t.Helper()
	described := regexp.MustCompile(`(?m)^  (?:cpu|memory) +(\S+) \((\d+)%\) +(\S+) \((\d+)%\)`).
		FindAllStringSubmatch(e.kubectl(t, "", "describe node "+node), -1)
	if len(described) != 2 {
		return fmt.Errorf("kubectl describe gave %v", described)
	}
	cpu, memory, row := described[0], described[1], e.firstRow(t, "nodes "+node)
	millis := func(text string) int64 { return new(resource.MustParse(text)).MilliValue() }
	return same(
		fmt.Sprintln(millis(cpu[1]), cpu[2], millis(cpu[3]), cpu[4], millis(memory[1])/1000, memory[2],
			millis(memory[3])/1000, memory[4]),
		fmt.Sprintln(row.CPURequestMillicores, int(row.CPURequestPercent), row.CPULimitMillicores,
			int(row.CPULimitPercent),
			row.MemoryRequestBytes, int(row.MemoryRequestPercent), row.MemoryLimitBytes, int(row.MemoryLimitPercent)))
}

func TestThrottlingIsShownAndScaledOn(t *testing.T) {
	t.Parallel()
	e := pool(t)
	namespace := e.newNamespace(t)
	e.StandIn.SetLoad(namespace, labels.Set{},
		standin.Load{Containers: usages{"app": {CPU: 0.041, Memory: mi, Throttled: 0.86}}})
	example, err := os.ReadFile("../../docs/examples/hpa-throttling.yaml")
	must.Succeed(t, err)
	const limited = "containers: [{name: app, image: a, resources: {limits: {cpu: 100m}}}]"
	deployment, _, _ := strings.Cut(fmt.Sprintf(measured, spareNode, limited), "---")
	e.kubectl(t, deployment+"---\n"+string(example), "-n "+namespace+" apply -f -")
	must.Eventually(t, func(context.Context) error {
		row := e.firstRow(t, "containers --sort-by throttled -n "+namespace)
		if math.Abs(row.ThrottledPercent-86) > 2 {
			return fmt.Errorf("got %+v", row)
		}
		return same("5", e.kubectl(t, "", "-n "+namespace+" get hpa web -o jsonpath={.status.desiredReplicas}"))
	})
}
