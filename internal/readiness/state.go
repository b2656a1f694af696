package readiness

import "time"

// A replica stands in after the API has been unavailable for maxOutage, and for standInTime at once.
const (
	maxOutage   = 30 * time.Second
	standInTime = 10 * time.Minute
)

// phase is where a replica is in its life. "Best" is the most nodes that a peer
// covers, so the replica that covers most never withdraws.
//
//	From        When                                                   To
//	warmingUp   it has warmed up, and covers under 3/4 of the best     withdrawn
//	warmingUp   it has warmed up, and covers more                      serving
//	serving     it covers under 3/4 of the best, for Config.Patience   withdrawn
//	withdrawn*  it covers 9/10 of the best, for Config.Patience        serving
//	withdrawn*  it covers far more than the best, or there is none     serving
//	withdrawn   nobody has answered kube-apiserver for maxOutage       standingIn
//	standingIn  another replica answers, or standInTime has passed     withdrawn
//	any         the server is told to stop                             stopping
//
// The rows with * hold for standingIn too. That phase is for a best replica that is ready,
// and that kube-apiserver cannot reach, as behind a firewall. It ends now and then, since
// kube-apiserver may keep to this replica when the other is back.
type phase uint8

const (
	warmingUp phase = iota
	serving
	withdrawn
	standingIn
	stopping
)

func (p phase) isBehind() bool { return p == withdrawn || p == standingIn }

// state is a value. The zero one is warming up.
type state struct {
	phase phase
	// leavingSince is when the coverage began to call for a move, or zero.
	leavingSince time.Time
	// outageSince is when nobody began to answer, or zero. It stays while the replica stands in.
	outageSince time.Time
}

// observation is what a replica that has warmed up learns in one round.
type observation struct {
	now           time.Time
	covered, best int
	// answerer is asked for only while the replica is behind.
	answerer answerer
}

func farBehind(covered, other int) bool { return 4*covered < 3*other }

// next follows the table at phase.
func (s state) next(o observation, patience time.Duration) state {
	behind, atOnce := farBehind(o.covered, o.best), s.phase == warmingUp
	if s.phase.isBehind() {
		atOnce = o.best == 0 || farBehind(o.best, o.covered)
		behind = 10*o.covered < 9*o.best
	}
	switch {
	case s.phase != warmingUp && behind == s.phase.isBehind():
		s.leavingSince = time.Time{}
	case atOnce, !s.leavingSince.IsZero() && o.now.Sub(s.leavingSince) >= patience:
		if behind {
			return state{phase: withdrawn}
		}
		return state{phase: serving}
	case s.leavingSince.IsZero():
		s.leavingSince = o.now
	}
	if s.phase.isBehind() {
		return s.standInIfNeeded(o)
	}
	return s
}

func (s state) standInIfNeeded(o observation) state {
	switch {
	case o.answerer == anotherReplica, o.answerer != nobody && s.phase == withdrawn:
		s.outageSince = time.Time{}
	case s.outageSince.IsZero(), o.now.Sub(s.outageSince) >= maxOutage+standInTime:
		s.outageSince = o.now
	}
	s.phase = withdrawn
	if !s.outageSince.IsZero() && o.now.Sub(s.outageSince) >= maxOutage {
		s.phase = standingIn
	}
	return s
}
