package plugin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/metricsserver/metrics-server/internal/clients/plugin/snapshot"
	"github.com/metricsserver/metrics-server/internal/clients/plugin/table"
	"github.com/metricsserver/metrics-server/internal/clients/plugin/view"
	"github.com/metricsserver/metrics-server/internal/common/reason"
)

// maxRemarks is the most warnings from the server, and the most explanations, that follow one table.
const maxRemarks = 3

const noThrottling = "Warning: the metrics server does not measure throttling. " +
	"The server that comes with this plugin measures it with --enable-throttling."

// reading is a view at one time, with the lines that go to standard error.
type reading struct {
	*view.Result
	at      time.Time
	remarks []string
}

// warnings collects the Warning headers of responses. It needs no lock, since there is one request at a time.
type warnings []string

func (w *warnings) HandleWarningHeader(_ int, _, text string) {
	// Skip the warning about missing metrics, because the rows show the same.
	line := "Warning: " + text
	if !strings.HasPrefix(text, "no metrics for ") && len(*w) < maxRemarks && !slices.Contains(*w, line) {
		*w = append(*w, line)
	}
}

func (o *options) run(ctx context.Context) error {
	if o.watch {
		return o.follow(ctx)
	}
	r, err := o.read(ctx, newProgress(o.ErrOut))
	if err != nil {
		return err
	}
	return o.print(r)
}

func (o *options) read(ctx context.Context, progress *progress) (*reading, error) {
	defer progress.clear()
	config, err := restConfig(o.kube)
	if err != nil {
		return nil, err
	}
	var warned warnings
	config.UserAgent, config.WarningHandler = "kubectl-usage/"+o.version, &warned
	reader, err := snapshot.NewReader(config, progress.show)
	if err != nil {
		return nil, err
	}
	r := &reading{at: time.Now()}
	r.Result, err = o.view.Read(ctx, reader, o.request)
	if err != nil {
		return nil, o.withHint(err)
	}
	// If Ctrl-C interrupted an optional list, Read returned no error.
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	for _, warning := range reader.Warnings {
		warned = append(warned, "Warning: "+warning)
	}
	if len(r.Rows) == 0 && o.request.Name != "" && o.subject != ofNamespaces && !o.watch {
		return nil, fmt.Errorf("found no %s", o.asked())
	}
	if o.sortBy != "" {
		column, err := table.Find(r.Columns, o.sortBy)
		if err != nil {
			return nil, err
		}
		r.Sort(column)
		if r.Columns[column].Name == view.Throttled && !reader.ServesThrottling {
			warned = append(warned, noThrottling)
		}
		// The sort column is shown even on a narrow screen.
		if c := &r.Columns[column]; c.Show != table.Never {
			c.Show = table.Always
		}
	}
	r.remarks = slices.Concat(warned, o.remarks(r.Result, reader.Explanations))
	return r, nil
}

// asked describes the request, as in "pods in namespace a on node b".
func (o *options) asked() string {
	asked, named := o.viewName, "named"
	if o.viewName == "containers" {
		named = "of pod"
	}
	if o.subject == ofSizing {
		asked = "workloads"
	}
	add := func(words, value string) {
		if value != "" {
			asked += fmt.Sprintf(" %s %q", words, value)
		}
	}
	add(named, o.request.Name)
	add("in namespace", o.request.Namespace)
	add("on node", o.request.Node)
	add("for selector", o.request.Labels)
	return asked
}

func (o *options) remarks(result *view.Result, explanations map[string]string) (remarks []string) {
	if !o.output.isText() {
		return nil
	}
	if len(result.Rows) == 0 {
		return []string{"Found no " + o.asked() + "."}
	}
	for _, why := range result.Reasons {
		line := why + ": " + explanations[why]
		if explanations[why] != "" && len(remarks) < maxRemarks && !slices.Contains(remarks, line) {
			remarks = append(remarks, line)
		}
	}
	return append(remarks, result.Remarks...)
}

func (o *options) print(r *reading) (err error) {
	switch o.output {
	case asJSON:
		err = r.WriteJSON(o.Out, r.at)
	case asYAML:
		err = r.WriteYAML(o.Out, r.at)
	case asCSV:
		err = r.WriteCSV(o.Out, !o.noHeaders)
	default:
		if len(r.Rows) > 0 {
			err = r.WriteText(o.Out, o.style())
		}
	}
	r.writeRemarks(o.ErrOut, o.ErrOut)
	return err
}

// writeRemarks writes to w. If the text will end up on a screen, which destination tells, it wraps lines between words.
func (r *reading) writeRemarks(w, destination io.Writer) {
	for _, remark := range r.remarks {
		remark = reason.Printable(remark, maxMessage)
		if isScreen(destination) {
			width, _ := sizeOf(destination)
			remark = table.Wrap(remark, width, "\n")
		}
		_, _ = fmt.Fprintln(w, remark)
	}
}

// follow implements --watch. It prints errors and continues, unless the first reading fails.
func (o *options) follow(ctx context.Context) error {
	redraws := o.output.isText() && isScreen(o.Out)
	progress := newProgress(o.ErrOut)
	for isFirst := true; ; isFirst = false {
		r, err := o.read(ctx, progress)
		// Only the first reading shows its progress.
		progress = newProgress(io.Discard)
		switch {
		case errors.Is(ctx.Err(), context.Canceled):
			return nil
		case err != nil && isFirst:
			return err
		case redraws:
			err = o.redraw(r, err)
		case err != nil:
			_, err = fmt.Fprintln(o.ErrOut, errorLine(err))
		default:
			if !isFirst && o.output.isText() {
				_, _ = fmt.Fprintln(o.Out)
			}
			err = o.print(r)
			if o.output == asCSV {
				// The header is printed only once.
				o.noHeaders = true
			}
		}
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(o.interval):
		}
	}
}

// redraw shows as many rows as fit the screen. After a failure it shows only the error, and no old values.
func (o *options) redraw(r *reading, failure error) error {
	var frame bytes.Buffer
	style := o.style()
	_, height := sizeOf(o.Out)
	for style.MaxRows = height; style.MaxRows > 0; style.MaxRows-- {
		frame.Reset()
		fmt.Fprintf(&frame, "Every %s: %s at %s\n", o.interval, o.viewName, time.Now().Format(time.TimeOnly))
		if failure != nil {
			fmt.Fprintln(&frame, errorLine(failure))
			break
		}
		if len(r.Rows) > 0 {
			_ = r.WriteText(&frame, style)
		}
		r.writeRemarks(&frame, o.Out)
		if linesOn(style.Width, frame.String()) < height {
			break
		}
	}
	_, err := io.WriteString(o.Out, clearScreen+frame.String())
	return err
}
