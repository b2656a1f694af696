//go:build realnode

package node

import (
	"context"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	custommetrics "k8s.io/metrics/pkg/apis/custom_metrics/v1beta2"
	metrics "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/metricsserver/metrics-server/test/harness/must"
)

// testExtras turns all extras on in one rollout, so that it waits only once for their first values.
func (n realNode) testExtras(t *testing.T) {
	n.deploy(t)
	throttled := n.startQuestions(t)
	n.sendTraffic(t, mebibyte)
	n.withoutGap(t, func() {
		n.deploy(t, "VARIANT=high-availability,ephemeral-storage,custom-metrics,external-metrics,throttling,watch")
	})

	t.Run("a written file is in ephemeral-storage", func(t *testing.T) {
		var written float64
		must.Eventually(t, func(context.Context) (err error) {
			written, err = n.storedMebibytes(t.Context(), "writing")
			if err != nil {
				return err
			}
			return near("the writing pod's MiB of storage", written, 24, 0.05)
		})
		other, err := n.storedMebibytes(t.Context(), "holding")
		must.Succeed(t, err)
		t.Logf("%.2f MiB with a file of 24, %.2f MiB without", written, other)
		if other > 1 {
			t.Error("a pod that wrote nothing uses storage")
		}
	})

	t.Run("RSS leaves the page cache out", func(t *testing.T) {
		for pod, check := range map[string]func(mebibytes float64) bool{
			"holding": func(mebibytes float64) bool { return mebibytes > 64*0.95 && mebibytes < 64*1.1 },
			"writing": func(mebibytes float64) bool { return mebibytes < 2 },
		} {
			rss, err := n.podMetric(t.Context(), pod, "memory_rss_bytes")
			must.Succeed(t, err)
			t.Logf("%s has %.1f MiB", pod, rss/mebibyte)
			if !check(rss / mebibyte) {
				t.Fail()
			}
		}
	})

	t.Run("real traffic is in the network rate", func(t *testing.T) {
		var received float64
		must.Eventually(t, func(context.Context) (err error) {
			received, err = n.podMetric(t.Context(), "receiving", "network_receive_bytes_per_second")
			if err != nil {
				return err
			}
			return near("the bytes received a second", received, mebibyte, 0.1)
		})
		sent, err := n.podMetric(t.Context(), "receiving", "network_transmit_bytes_per_second")
		must.Succeed(t, err)
		t.Logf("of %d bytes a second: %.0f received, %.0f sent", mebibyte, received, sent)
		if sent == 0 || sent > received/10 {
			t.Error("the pod should have sent acknowledgements and no more")
		}
	})

	t.Run("throttling is that of cpu.stat", func(t *testing.T) { n.testThrottling(t, throttled) })
	t.Run("kubectl usage", n.testPlugin)
	t.Run("volumes are as in df", n.testVolumes)
}

func (n realNode) storedMebibytes(ctx context.Context, pod string) (float64, error) {
	answer, err := get[metrics.PodMetrics](ctx, n, "/apis/metrics.k8s.io/v1/namespaces/default/pods/"+pod)
	if err != nil {
		return 0, err
	}
	return answer.Containers[0].Usage.StorageEphemeral().AsApproximateFloat64() / mebibyte, nil
}

func (n realNode) podMetric(ctx context.Context, pod, metric string) (float64, error) {
	answer, err := get[custommetrics.MetricValueList](ctx, n,
		"/apis/custom.metrics.k8s.io/v1beta2/namespaces/default/pods/"+pod+"/"+metric)
	if err != nil {
		return 0, err
	}
	if len(answer.Items) != 1 {
		return 0, fmt.Errorf("%s has %d values of %s", pod, len(answer.Items), metric)
	}
	return answer.Items[0].Value.AsApproximateFloat64(), nil
}

// sendTraffic sends bytes to the receiving pod until the test ends.
func (n realNode) sendTraffic(t *testing.T, bytesPerSecond int) {
	var conn net.Conn
	must.Eventually(t, func(context.Context) error {
		pod, err := n.Client.CoreV1().Pods(metav1.NamespaceDefault).Get(t.Context(), "receiving", metav1.GetOptions{})
		if err != nil {
			return err
		}
		conn, err = net.DialTimeout("tcp", net.JoinHostPort(pod.Status.PodIP, "9000"), time.Second)
		return err
	})
	const chunksPerSecond = 16
	var sender sync.WaitGroup
	sender.Go(func() {
		chunk := make([]byte, bytesPerSecond/chunksPerSecond)
		// Each chunk has a fixed time, so a late chunk does not lower the rate.
		for due := time.Now(); t.Context().Err() == nil; due = due.Add(time.Second / chunksPerSecond) {
			time.Sleep(time.Until(due))
			if _, err := conn.Write(chunk); err != nil {
				t.Errorf("sending traffic: %v", err)
				return
			}
		}
	})
	t.Cleanup(func() {
		sender.Wait()
		_ = conn.Close()
	})
}
