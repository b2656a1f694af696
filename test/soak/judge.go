package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/metrics/pkg/apis/metrics/v1beta1"
	metricsclient "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"

	"github.com/metricsserver/metrics-server/test/bench/testbed"
	"github.com/metricsserver/metrics-server/test/cluster"
)

const (
	roundInterval = 5 * time.Second
	gapsPerRound  = 40
)

// judge compares the server's answers with the world, and keeps the score.
type judge struct {
	world   *world
	server  *cluster.Server
	api     rest.Interface
	reason  *regexp.Regexp
	started time.Time

	values, required, violations int
	steadyErrors                 []float64
	reasons                      map[string]int
	levels                       []level
}

func newJudge(w *world, server *cluster.Server) (*judge, error) {
	config := rest.CopyConfig(server.Config)
	config.WarningHandler, config.ContentType, config.Timeout = rest.NoWarnings{}, runtime.ContentTypeProtobuf, time.Minute
	client, err := metricsclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &judge{
		world: w, server: server, api: client.RESTClient(), reason: regexp.MustCompile(`\[([a-z_]+)\]`),
		started: time.Now(), reasons: map[string]int{},
	}, nil
}

func (j *judge) violate(subject string, err error) {
	if err == nil {
		return
	}
	if j.violations++; j.violations <= 50 {
		testbed.Progress("VIOLATION: %s: %v", subject, err)
	}
}

func (j *judge) watch(ctx context.Context, end time.Time) error {
	for round := 0; time.Now().Before(end); round++ {
		next := time.Now().Add(roundInterval)
		gaps, err := j.round(ctx)
		if err != nil {
			return err
		}
		if round%6 == 0 {
			l := j.levels[round]
			testbed.Progress("%s left: %d values judged, %d violations, %d objects missing now; %.0f MiB, %.0f goroutines, %.0f series",
				time.Until(end).Round(time.Second), j.values, j.violations, gaps, l[memory], l[goroutines], l[series])
		}
		if err := testbed.Pause(ctx, time.Until(next)); err != nil {
			return err
		}
	}
	return nil
}

// gap is a pod or node that has existed for a while, and that a list lacked.
type gap struct {
	path string
	life *life
}

func (j *judge) round(ctx context.Context) (missing int, err error) {
	var nodes v1beta1.NodeMetricsList
	var pods v1beta1.PodMetricsList
	asked := time.Now()
	nodeResult := j.api.Get().Resource("nodes").Do(ctx)
	if err := errors.Join(nodeResult.Into(&nodes), j.api.Get().Resource("pods").Do(ctx).Into(&pods)); err != nil {
		return 0, fmt.Errorf("listing: %w", err)
	}
	j.world.mu.Lock()
	nodeGaps, podGaps := j.judgeNodes(nodes.Items, asked), j.judgePods(pods.Items, asked)
	j.world.mu.Unlock()

	if len(nodeGaps) > 0 && len(nodeResult.Warnings()) == 0 {
		j.violate("the node list", fmt.Errorf("it lacks %d nodes and has no warning", len(nodeGaps)))
	}
	gaps := slices.Concat(nodeGaps, podGaps)
	for _, i := range rand.Perm(len(gaps))[:min(len(gaps), gapsPerRound)] {
		j.violate(gaps[i].path, j.explainGap(ctx, gaps[i]))
	}
	_, err = j.server.Get(ctx, "/readyz")
	j.violate("readiness", err)
	return len(gaps), j.readLevel(ctx)
}

func (j *judge) judgeNodes(items []v1beta1.NodeMetrics, asked time.Time) (gaps []gap) {
	served := map[string]int{}
	for i := range items {
		served[items[i].Labels[serialLabel]]++
		j.violate("node "+items[i].Name, j.judgeNode(&items[i], asked))
	}
	for _, n := range j.world.nodes {
		gaps = j.judgePresence(gaps, gap{"nodes/" + n.kubelet.Name(), &n.life}, n, served[n.serial], asked)
	}
	return gaps
}

func (j *judge) judgePods(items []v1beta1.PodMetrics, asked time.Time) (gaps []gap) {
	served := map[string]int{}
	for i := range items {
		served[items[i].Labels[serialLabel]]++
		j.violate("pod "+items[i].Name, j.judgePod(&items[i], asked))
	}
	for _, p := range j.world.pods {
		gaps = j.judgePresence(gaps, gap{"namespaces/" + namespace + "/pods/" + p.truth.Name, &p.life}, p.node, served[p.serial], asked)
	}
	return gaps
}

// judgePresence judges how many times an object on n was listed, and adds it to gaps if it is one.
func (j *judge) judgePresence(gaps []gap, object gap, n *node, times int, asked time.Time) []gap {
	required := n.working(asked) && asked.Sub(object.life.disturbed) > settleTime && asked.Sub(j.started) > settleTime
	if required {
		j.required++
	}
	if times > 1 || required && times == 0 {
		j.violate(object.path, n.describe(fmt.Errorf("it is listed %d times", times)))
	}
	if times == 0 && asked.Sub(object.life.born) > lag {
		return append(gaps, object)
	}
	return gaps
}

func (j *judge) explainGap(ctx context.Context, g gap) error {
	err := j.api.Get().Suffix(g.path).Do(ctx).Error()
	if !apierrors.IsNotFound(err) {
		return err // nil if the value has come since
	}
	if match := j.reason.FindStringSubmatch(err.Error()); match != nil {
		j.reasons[match[1]]++
		return nil
	}
	j.world.mu.Lock()
	defer j.world.mu.Unlock()
	if !g.life.gone.IsZero() {
		return nil
	}
	return fmt.Errorf("it is missing for no stated reason: %w", err)
}
