//go:build realnode

package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"

	"github.com/metricsserver/metrics-server/test/harness/cluster"
	"github.com/metricsserver/metrics-server/test/harness/must"
	"github.com/metricsserver/metrics-server/test/harness/simkubelet"
	"github.com/metricsserver/metrics-server/test/harness/testbed"
)

const (
	floodNodes, floodPodsPerNode = 100, 70
	floodRequests                = 500
	// floodLimit is twice the default request, which fits a cluster of this size.
	floodLimit = 256 << 20
	// allPodsSize is a little less than the JSON of all pods.
	allPodsSize = 300 * floodNodes * floodPodsPerNode
	allPods     = "/apis/metrics.k8s.io/v1beta1/pods"
)

// TestAFloodOfLargeRequests runs the server in a cgroup with a memory limit. The kubelets are simulated.
func TestAFloodOfLargeRequests(t *testing.T) {
	nodeTarget.only(t)
	bed := must.Get(testbed.Start(t.Context(), "", seedFloodCluster))
	t.Cleanup(func() { must.Succeed(t, bed.Stop()) })
	options := bed.ServerOptions(withMemoryLimit(t, bed.Binary), []string{"--enable-watch", "--enable-custom-metrics"})
	server := must.Get(bed.StartServer(t.Context(), options))
	defer server.Kill()

	// Both users go straight to the server, since kube-apiserver would let fewer requests through at once.
	client := func(name string) *http.Client {
		must.Get(bed.Kubectl(t.Context(), "create", "clusterrolebinding", name, "--clusterrole=cluster-admin",
			"--user="+name))
		config := rest.CopyConfig(must.Get(bed.NewUser(name)).Config)
		config.Host = server.Config.Host
		return must.Get(rest.HTTPClientFor(config))
	}
	tenant, hpa := client("tenant"), client("autoscaler")
	ask := func(client *http.Client, path, accept string) (status int, size int64, _ error) {
		request := must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, server.Config.Host+path, nil))
		request.Header.Set("Accept", accept)
		response, err := client.Do(request)
		if err != nil {
			return 0, 0, err
		}
		body := io.Reader(response.Body)
		if strings.Contains(path, "watch=true") {
			body = io.LimitReader(body, allPodsSize)
		}
		size, err = io.Copy(io.Discard, body)
		return response.StatusCode, size, errors.Join(err, response.Body.Close())
	}
	const oneWorkload = "/apis/metrics.k8s.io/v1beta1/namespaces/shop/pods?labelSelector=app%3Dweb-0"
	must.Eventually(t, func(context.Context) error {
		status, size, err := ask(hpa, allPods, "application/json")
		if err == nil && size < allPodsSize {
			err = fmt.Errorf("a list of all pods has the status %d and %d bytes", status, size)
		}
		return err
	})

	for _, kind := range []struct{ name, path, accept string }{
		{name: "lists", path: allPods, accept: "application/json"},
		{name: "Tables", path: allPods + "?limit=1000", accept: "application/json;g=meta.k8s.io;v=v1;as=Table"},
		{name: "reports", path: allPods + "?fieldSelector=report%3Dgaps", accept: "application/json"},
		{name: "watches", path: allPods + "?watch=true", accept: "application/json"},
		{
			name: "custom metrics", accept: "application/json",
			path: "/apis/custom.metrics.k8s.io/v1beta2/namespaces/shop/pods/*/memory_rss_bytes",
		},
	} {
		flooding, endFlood := context.WithCancel(t.Context())
		var flood, queries sync.WaitGroup
		statuses := make(chan int, floodRequests)
		for range floodRequests {
			flood.Go(func() {
				status, _, err := ask(tenant, kind.path, kind.accept)
				if err != nil || status != http.StatusOK && status != http.StatusTooManyRequests {
					t.Errorf("one of the %s got %d: %v", kind.name, status, err)
				}
				statuses <- status
			})
		}
		passed, retried := 0, 0
		queries.Go(func() {
			for flooding.Err() == nil {
				status, size, err := ask(hpa, oneWorkload, "application/json")
				switch {
				case err == nil && status == http.StatusOK && size > allPodsSize/floodNodes:
					passed++
				// --max-requests-inflight can be full for a moment, as the flood arrives. client-go tries ten times.
				case status == http.StatusTooManyRequests && retried < 10:
					retried++
					time.Sleep(time.Second)
				default:
					t.Errorf("during the %s, an HPA's query got %d and %d bytes: %v", kind.name, status, size, err)
					return
				}
			}
		})
		flood.Wait()
		endFlood()
		queries.Wait()
		close(statuses)
		counts := map[int]int{}
		for status := range statuses {
			counts[status]++
		}
		status := must.Get(os.ReadFile(fmt.Sprint("/proc/", server.PID(), "/status")))
		t.Logf("%s: statuses %v; %d queries of the HPA passed, %d were retried; %s", kind.name, counts, passed, retried,
			regexp.MustCompile(`VmHWM.*`).Find(status))
		if counts[http.StatusOK] == 0 || passed == 0 {
			t.Fatalf("the %s, or the HPA, got no answer", kind.name)
		}
	}
}

// withMemoryLimit returns a program that runs the binary in a new cgroup. That goes with the test's own cgroups.
func withMemoryLimit(t *testing.T, binary string) string {
	dir, limit := filepath.Join(cgroupRoot, "memory", "flood"), "memory.limit_in_bytes"
	if exists(filepath.Join(cgroupRoot, "cgroup.controllers")) {
		dir, limit = filepath.Join(cgroupRoot, "flood"), "memory.max"
	}
	must.Succeed(t, os.Mkdir(dir, 0o755))
	must.Succeed(t, os.WriteFile(filepath.Join(dir, limit), fmt.Append(nil, floodLimit), 0))
	program := filepath.Join(t.TempDir(), "limited")
	script := fmt.Sprintf("#!/bin/sh -e\necho $$ >%s/cgroup.procs\nexec %q \"$@\"\n", dir, binary)
	must.Succeed(t, os.WriteFile(program, []byte(script), 0o700))
	return program
}

// seedFloodCluster gives each node one Deployment, in the namespace shop.
func seedFloodCluster(ctx context.Context, fleet *simkubelet.Fleet, seeder *cluster.Seeder) error {
	templates := must.Get(testbed.NewTemplates())
	err := testbed.SeedNamespace(ctx, seeder, "shop")
	for n := range floodNodes {
		spec, deployment := simkubelet.NodeSpec{Name: fmt.Sprint("node-", n)}, fmt.Sprint("web-", n)
		for i := range floodPodsPerNode {
			pod := simkubelet.Pod{
				Namespace: "shop", Name: fmt.Sprint(deployment, "-", i), UID: string(uuid.NewUUID()),
				Started: time.Now().Add(-time.Hour),
			}
			for _, name := range testbed.ContainerNames() {
				usage := simkubelet.Usage{CPU: 0.01, Memory: 32 << 20}
				pod.Containers = append(pod.Containers, simkubelet.Container{Name: name, Usage: usage})
			}
			spec.Pods = append(spec.Pods, pod)
		}
		node := must.Get(fleet.AddNode(spec))
		for _, pod := range spec.Pods {
			object := templates.Pod(pod, deployment, node.Name())
			object.Labels["app"] = deployment
			err = errors.Join(err, testbed.SeedPod(ctx, seeder, object, node))
		}
		err = errors.Join(err, seeder.Put(ctx, templates.Node(node)))
	}
	return err
}
