package readiness

import "time"

// A replica that has withdrawn turns ready again once the API has been unavailable for maxOutage. It then stands in for
// the better replica, and withdraws again after standInTime.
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
//	serving     it covers under 3/4 of the best, for Config.GracePeriod   withdrawn
//	withdrawn*  it covers 9/10 of the best, for Config.GracePeriod        serving
//	withdrawn*  it covers far more than the best, or there is none     serving
//	withdrawn   nobody has answered kube-apiserver for maxOutage       standingIn
//	standingIn  another replica answers, or standInTime has passed     withdrawn
//	any         the server is told to stop                             stopping
//
// The rows with * also apply to standingIn. That phase is needed when the best replica is ready, but kube-apiserver
// cannot reach it, for example because of a firewall. The phase has a time limit, because kube-apiserver may keep its
// connection to this replica after the other one is reachable again.
type phase uint8

const (
	warmingUp phase = iota
	serving
	withdrawn
	standingIn
	stopping
)

func (p phase) isBehind() bool { return p == withdrawn || p == standingIn }

// state is a phase with its timers. The zero value is warming up.
type state struct {
	phase phase
	// leavingSince is since when the coverage has called for another phase. It is zero if it does not.
	leavingSince time.Time
	// outageSince is since when no replica has answered the probe, or zero. It is kept while the replica stands in.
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

// next returns the state after one round. It follows the table in the comment on phase.
func (s state) next(o observation, gracePeriod time.Duration) state {
	behind := farBehind(o.covered, o.best)
	atOnce := s.phase == warmingUp
	if s.phase.isBehind() {
		// Returning needs more coverage than staying, so that the replica does not switch back and forth.
		behind = 10*o.covered < 9*o.best
		atOnce = o.best == 0 || farBehind(o.best, o.covered)
	}
	phaseIsRight := s.phase != warmingUp && behind == s.phase.isBehind()
	waitedEnough := !s.leavingSince.IsZero() && o.now.Sub(s.leavingSince) >= gracePeriod
	switch {
	case phaseIsRight:
		s.leavingSince = time.Time{}
	case atOnce || waitedEnough:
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
