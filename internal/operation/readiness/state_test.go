package readiness

import (
	"testing"
	"time"
)

const gracePeriod = 15 * time.Second

func TestHowCoverageChangesThePhase(t *testing.T) {
	// step is a number of rounds with the same coverage. Three rounds take as long as the grace period.
	type step struct {
		rounds, covered, best int
		// want is the phase after each of these rounds.
		want phase
	}
	startsServing := step{rounds: 1, covered: 50, best: 50, want: serving}
	startsWithdrawn := step{rounds: 1, covered: 0, best: 50, want: withdrawn}
	for name, steps := range map[string][]step{
		"a lone replica serves with no coverage":             {{rounds: 5, covered: 0, best: 0, want: serving}},
		"a new replica that is far behind withdraws at once": {{rounds: 2, covered: 5, best: 50, want: withdrawn}},
		"a replica that is a little behind serves":           {{rounds: 5, covered: 38, best: 50, want: serving}},
		"a replica that loses its kubelets withdraws after the grace period": {
			startsServing,
			{rounds: 3, covered: 0, best: 50, want: serving},
			{rounds: 1, covered: 0, best: 50, want: withdrawn},
		},
		"short losses of coverage do not add up": {
			startsServing,
			{rounds: 2, covered: 0, best: 50, want: serving},
			{rounds: 1, covered: 50, best: 50, want: serving},
			{rounds: 3, covered: 0, best: 50, want: serving},
		},
		"a replica that recovers serves after the grace period": {
			startsWithdrawn,
			{rounds: 3, covered: 45, best: 50, want: withdrawn},
			{rounds: 1, covered: 45, best: 50, want: serving},
		},
		"a replica that recovers only in part stays withdrawn": {
			startsWithdrawn, {rounds: 5, covered: 40, best: 50, want: withdrawn},
		},
		"a withdrawn replica serves at once when its peer is gone": {
			startsWithdrawn, {rounds: 1, covered: 0, best: 0, want: serving},
		},
		"a withdrawn replica serves at once when its peer is far worse": {
			{rounds: 1, covered: 10, best: 50, want: withdrawn}, {rounds: 1, covered: 10, best: 5, want: serving},
		},
	} {
		current, now := state{}, time.Now()
		for i, step := range steps {
			for range step.rounds {
				now = now.Add(gracePeriod / 3)
				current = current.next(observation{now: now, covered: step.covered, best: step.best}, gracePeriod)
				if current.phase != step.want {
					t.Errorf("%s, step %d: got the phase %d, want %d", name, i, current.phase, step.want)
				}
			}
		}
	}
}

func TestAWithdrawnReplicaStandsInWhileNobodyAnswers(t *testing.T) {
	current, now := state{phase: withdrawn}, time.Now()
	for i, step := range []struct {
		after time.Duration
		who   answerer
		want  phase
	}{
		// A short outage, an unregistered API and an unknown result change nothing.
		{who: nobody, want: withdrawn},
		{after: maxOutage / 2, who: anotherReplica, want: withdrawn},
		{after: maxOutage, who: unregistered, want: withdrawn},
		{after: maxOutage, who: unknown, want: withdrawn},
		// After a long outage, the replica stands in for a limited time.
		{who: nobody, want: withdrawn},
		{after: maxOutage, who: nobody, want: standingIn},
		{after: standInTime / 2, who: thisReplica, want: standingIn},
		{after: standInTime / 2, who: thisReplica, want: withdrawn},
		// It stands in again, until another replica answers.
		{after: maxOutage, who: nobody, want: standingIn},
		{after: time.Second, who: anotherReplica, want: withdrawn},
	} {
		now = now.Add(step.after)
		current = current.next(observation{now: now, covered: 5, best: 50, answerer: step.who}, gracePeriod)
		if current.phase != step.want {
			t.Errorf("step %d: got the phase %d, want %d", i, current.phase, step.want)
		}
	}
}
