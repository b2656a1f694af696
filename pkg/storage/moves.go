package storage

// state says what a series can do with its next sample.
type state uint8

const (
	// unseen has no sample of the present instance.
	unseen state = 1 << iota
	// starting has a first anchor, which nothing has confirmed.
	starting
	// counting has an anchor from which a window can run.
	counting
	// fallen is counting from a counter that fell, with no sign of a restart.
	fallen
	// uncounted has only rates: the kubelet gives no counter.
	uncounted
	// straying is counting, but the last sample lay in the past.
	straying
	// adrift is straying with an anchor from which no window may run.
	adrift

	anyState = unseen | starting | counting | fallen | uncounted | straying | adrift
	// unchanged, as the end of a move, keeps the state.
	unchanged state = 0
)

// event is what a usable sample is, compared with the one before. See series.classify.
type event uint8

const (
	advanced   event = iota // later, and the counter did not fall
	tooSoon                 // advanced, but too near the anchor for a rate
	repeated                // the same sample again
	late                    // a little earlier, with no higher a counter
	rateOnly                // later, with a rate and no counter
	stood                   // later, with the same counter beside a rate that shows use
	stuck                   // stood, for longer than a kubelet takes to sample
	leapt                   // later, and too far above a first anchor for that to be right
	fell                    // later, and the counter fell
	broken                  // later, but maybe on another clock or counter than the anchor
	restarted               // a new start time that the counter or the pod's status confirms
	strayed                 // far earlier, or from an earlier instance
	backdated               // earlier by the clock, and later by the counter
	clockBack               // backdated samples keep advancing
	pastLasted              // strayed samples keep advancing
)

// action is what a move does to a series. series.apply carries it out.
type action uint8

const (
	ignore      action = iota
	accept             // keep the window open
	sharpen            // take a more exact time for the anchor
	begin              // make a first value, if something confirms it
	closeWindow        // derive the rate since the anchor
	confirmFall        // the same, but serve it only if the last rate or the kubelet's agrees
	reanchor           // begin a new window, and keep the last value
	takeRate           // serve the kubelet's rate
	distrust           // begin a new window, and withhold until it closes
	conflict           // withhold
	noteStray          // remember where the strays began
	forget             // drop the instance, and take the sample again
)

// move is one row of the state machine.
type move struct {
	from state
	on   event
	do   action
	to   state
}

// moveFor is the one rule by which every window moves. The first row that fits
// counts. docs/accuracy.md repeats the table, and a test holds it to this one.
func moveFor(from state, on event) move {
	for _, m := range &moves {
		if m.on == on && m.from&from != 0 {
			return m
		}
	}
	return move{from, on, ignore, unchanged}
}

var moves = [...]move{
	{starting | counting | straying, advanced, closeWindow, counting},
	{unseen, advanced, begin, starting},
	{fallen, advanced, confirmFall, counting},
	{uncounted | adrift, advanced, reanchor, counting},
	{straying, tooSoon, accept, counting},
	{starting | counting | fallen, tooSoon, accept, unchanged},
	{counting | straying, repeated, sharpen, counting},
	{starting, repeated, sharpen, unchanged},
	{anyState, repeated, ignore, unchanged},
	{anyState, late, ignore, unchanged},
	{anyState, rateOnly, takeRate, uncounted},
	{anyState, stood, ignore, unchanged},
	{anyState, stuck, conflict, unchanged},
	{anyState, leapt, reanchor, counting},
	{anyState, fell, distrust, fallen},
	{anyState, broken, reanchor, counting},
	{anyState, restarted, forget, unseen},
	{starting | counting | straying, strayed, noteStray, straying},
	{anyState, strayed, noteStray, adrift},
	{anyState, backdated, noteStray, adrift},
	{anyState, clockBack, reanchor, counting},
	{anyState, pastLasted, forget, unseen},
}
