package server

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"
)

func TestTheMovesOfAReplica(t *testing.T) {
	// A step is one round, of three in a resolution.
	type step struct {
		covered, best int
		ready         bool
	}
	for name, steps := range map[string][]step{
		"alone, with nothing":    {{0, 0, true}, {0, 0, true}, {0, 0, true}, {0, 0, true}, {0, 0, true}},
		"new, and far behind":    {{5, 50, false}, {5, 50, false}},
		"a little behind":        {{38, 50, true}, {38, 50, true}, {38, 50, true}, {38, 50, true}, {38, 50, true}},
		"loses its kubelets":     {{50, 50, true}, {0, 50, true}, {0, 50, true}, {0, 50, true}, {0, 50, false}},
		"dips again and again":   {{50, 50, true}, {0, 50, true}, {0, 50, true}, {50, 50, true}, {0, 50, true}, {0, 50, true}, {0, 50, true}},
		"recovers":               {{0, 50, false}, {45, 50, false}, {45, 50, false}, {45, 50, false}, {45, 50, true}},
		"recovers only halfway":  {{0, 50, false}, {40, 50, false}, {40, 50, false}, {40, 50, false}, {40, 50, false}, {40, 50, false}},
		"the other one dies":     {{0, 50, false}, {0, 0, true}},
		"the other one is worse": {{10, 50, false}, {10, 5, true}},
	} {
		f, now := &failover{resolution: 15 * time.Second}, time.Now()
		if f.check() == nil {
			t.Error("it is ready before it has compared")
		}
		for i, s := range steps {
			f.best, now = s.best, now.Add(5*time.Second)
			if f.move(now, s.covered); (f.check() == nil) != s.ready {
				t.Errorf("%s, step %d: got %v, want ready to be %t", name, i, f.check(), s.ready)
			}
		}
	}
}

func TestAWithdrawnReplicaStandsInWhileNobodyAnswers(t *testing.T) {
	f, now := &failover{resolution: 15 * time.Second, best: 50}, time.Now()
	f.move(now, 5)
	for i, step := range []struct {
		after time.Duration
		who   answerer
		ready bool
	}{
		{0, nobody, false}, {maxOutage / 2, anotherReplica, false}, {maxOutage, unregistered, false}, {maxOutage, unknown, false},
		{0, nobody, false}, {maxOutage, nobody, true}, {standInTime / 2, thisReplica, true}, {standInTime / 2, thisReplica, false},
		{maxOutage, nobody, true}, {time.Second, anotherReplica, false},
	} {
		now = now.Add(step.after)
		if f.standIn(now, step.who); (f.check() == nil) != step.ready {
			t.Errorf("step %d: got %v, want ready to be %t", i, f.check(), step.ready)
		}
	}
}

func TestAConnectionWithAFullSocketIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener := bufconn.Listen(1)
		go func() {
			if client, err := listener.Dial(); err == nil {
				time.Sleep(time.Hour + maxBlockedWrite - time.Second)
				_, _ = io.ReadFull(client, make([]byte, 2))
			}
		}()
		conn, err := stallListener{listener}.Accept()
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Hour) // Being idle is no fault.
		if _, err := conn.Write([]byte("abc")); err != nil {
			t.Errorf("a slow client was cut off: %v", err)
		}
		start := time.Now()
		if _, err := conn.Write([]byte("def")); !errors.Is(err, io.ErrClosedPipe) || time.Since(start) != maxBlockedWrite {
			t.Errorf("got %v after %s", err, time.Since(start))
		}
	})
}
