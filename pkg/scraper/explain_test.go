package scraper

import (
	"bytes"
	"flag"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/klog/v2"
)

// logAt returns what klog gets at a verbosity while run runs. A test that uses it must not run in parallel.
func logAt(t *testing.T, verbosity string, run func(*testing.T)) string {
	defer klog.CaptureState().Restore()
	var flags flag.FlagSet
	klog.InitFlags(&flags)
	if err := flags.Set("v", verbosity); err != nil {
		t.Fatal(err)
	}
	var log bytes.Buffer
	klog.LogToStderr(false)
	klog.SetOutput(&log)
	synctest.Test(t, run)
	return log.String()
}

func TestTheLogExplainsEachChoiceAtLevel4(t *testing.T) {
	story := func(t *testing.T) {
		c := newFakeCluster(t, 2)
		web := c.addContainer("web", "app", time.Hour)
		c.start(inAnotherZone)
		pass(time.Minute)
		c.change(func() { editingOneSample(func(e *entry) { e.counter *= 0.98 })(c, web) })
		pass(90 * time.Second)
		c.change(func() { c.answer = answersAt(atResource, answer{status: http.StatusInternalServerError}) })
		pass(resolution)
	}
	log := logAt(t, "4", story)
	for _, want := range []string{
		`"Scraped" node="node-0" endpoint="Summary" why="the node needs its first values"`,
		`endpoint="/metrics/resource" why="the node is in another zone"`,
		`err="status 500" problem="failed" next="ask another endpoint"`,
		`endpoint="Summary" why="the preferred endpoint fails"`,
		`"Sample" node="node-0" pod="ns/web" container="app" decision="started again: the counter decreased" ` +
			`value="withheld: waiting_for_second_sample"`,
		`decision="divided" surprise="the previous counter may have been too low"`,
	} {
		if !strings.Contains(log, want) {
			t.Errorf("the log lacks %s:\n%s", want, log)
		}
	}
	if log := logAt(t, "3", story); strings.Contains(log, `"Scraped"`) || strings.Contains(log, `"Sample"`) {
		t.Errorf("at -v=3 the log has:\n%s", log)
	}
}
