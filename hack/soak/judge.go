package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/metricsserver/metrics-server/test/harness/cluster"
	"github.com/metricsserver/metrics-server/test/harness/testbed"
	"github.com/metricsserver/metrics-server/test/harness/world"
)

const (
	roundInterval = 5 * time.Second
	gapsPerRound  = 40
)

// judge compares the server's answers with the world, and keeps the score.
type judge struct {
	world   *world.World
	server  *cluster.Server
	client  *world.Client
	started time.Time

	values, violations int
	steadyErrors       []float64
	required           map[string]int // by fault
	// intermittent counts the objects under such a fault, and how many of them were served.
	intermittent struct{ seen, served int }
	reasons      map[string]int
	levels       []level
}

func newJudge(w *world.World, server *cluster.Server) (*judge, error) {
	client, err := world.NewClient(server)
	return &judge{
		world: w, server: server, client: client, started: time.Now(), required: map[string]int{},
		reasons: map[string]int{},
	}, err
}

func (j *judge) violate(subject string, err error) {
	if err == nil {
		return
	}
	j.violations++
	if j.violations <= 50 {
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
			testbed.Progress("%s left: %d values judged, %d violations, %d objects missing now; %.0f MiB, "+
				"%.0f goroutines, %.0f series",
				time.Until(end).Round(time.Second), j.values, j.violations, gaps, l[memory], l[goroutines], l[series])
		}
		if err := testbed.Pause(ctx, time.Until(next)); err != nil {
			return err
		}
	}
	return nil
}

func (j *judge) round(ctx context.Context) (missing int, err error) {
	listing, err := j.client.List(ctx)
	if err != nil {
		return 0, err
	}
	j.world.Lock()
	gaps := j.judgePresence(j.judgeValues(listing), listing.Asked)
	j.world.Unlock()

	if !listing.Warned && slices.ContainsFunc(gaps, (*world.Object).IsNode) {
		j.violate("the node list", errors.New("it lacks nodes and has no warning"))
	}
	for _, i := range rand.Perm(len(gaps))[:min(len(gaps), gapsPerRound)] {
		j.violate(gaps[i].Path, j.explainGap(ctx, gaps[i]))
	}
	_, err = j.server.Get(ctx, "/readyz")
	j.violate("readiness", err)
	return len(gaps), j.readLevel(ctx)
}

// judgeValues returns how many times each object is listed.
func (j *judge) judgeValues(listing *world.Listing) map[*world.Object]int {
	listed := map[*world.Object]int{}
	for _, v := range j.world.Judge(listing) {
		listed[v.Object]++
		j.values += len(v.Served)
		j.steadyErrors = append(j.steadyErrors, v.SteadyErrors...)
		if v.Wrong != nil && v.Object != nil {
			v.Wrong = fmt.Errorf("%w (window %s; %s)", v.Wrong, v.Window, v.Object.State())
		}
		j.violate(v.Path, v.Wrong)
	}
	return listed
}

// judgePresence returns the objects that have existed for a while, and are not listed.
func (j *judge) judgePresence(listed map[*world.Object]int, asked time.Time) (gaps []*world.Object) {
	for _, o := range j.world.Objects() {
		times, fault := listed[o], o.Node.Kubelet.Fault()
		required := o.Owed(asked) && asked.Sub(j.started) > world.SettleTime
		if required {
			j.required[cmp.Or(string(fault), "healthy")]++
		}
		if times > 1 || required && times == 0 {
			j.violate(o.Path, fmt.Errorf("it is listed %d times (%s)", times, o.State()))
		}
		if world.EffectOf(fault) == world.Intermittent && o.Settled(asked) {
			j.intermittent.seen++
			j.intermittent.served += times
		}
		if times == 0 && asked.Sub(o.Born) > world.Lag {
			gaps = append(gaps, o)
		}
	}
	return gaps
}

func (j *judge) explainGap(ctx context.Context, o *world.Object) error {
	reason, err := j.client.Reason(ctx, o)
	j.world.Lock()
	defer j.world.Unlock()
	if !o.Gone.IsZero() || !o.Node.Gone.IsZero() {
		return nil
	}
	if reason == "" {
		return err
	}
	j.reasons[reason]++
	if due := o.DueReason(time.Now()); due != "" && reason != due {
		return fmt.Errorf("it is missing as %s, and not as %s (%s)", reason, due, o.State())
	}
	return nil
}
