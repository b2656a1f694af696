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

	"github.com/metricsserver/metrics-server/internal/plugin/snapshot"
	"github.com/metricsserver/metrics-server/internal/plugin/table"
	"github.com/metricsserver/metrics-server/internal/plugin/view"
	"github.com/metricsserver/metrics-server/internal/reason"
)

// maxRemarks bounds the server's warnings, and its explanations, under one table.
const maxRemarks = 3

const noThrottling = "Warning: the metrics server does not measure throttling; if it has --enable-throttling, set that"

// reading is a view at one time, with the lines that go to standard error.
type reading struct {
	*view.Result
	at      time.Time
	remarks []string
}

// warnings collects the server's. client-go calls it for one response at a time.
type warnings []string

func (w *warnings) HandleWarningHeader(_ int, _, text string) {
	// The table itself says what has no metrics.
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
	// An optional list that was interrupted is no failure in itself.
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	for _, warning := range reader.Warnings {
		warned = append(warned, "Warning: "+warning)
	}
	if len(r.Rows) == 0 && o.request.Name != "" && o.subject != ofNamespaces && !o.watch {
		return nil, fmt.Errorf("found no %s", o.asked())
	}
	if column, err := table.Find(r.Columns, o.sortBy); err == nil {
		r.Sort(column)
		if r.Columns[column].Name == view.Throttled && !reader.ServesThrottling {
			warned = append(warned, noThrottling)
		}
		// What the rows are sorted by is worth its room.
		if c := &r.Columns[column]; c.Show != table.Never {
			c.Show = table.Always
		}
	}
	r.remarks = slices.Concat(warned, o.remarks(r.Result, reader.Explanations))
	return r, nil
}

// asked describes the request, as in "pods in namespace a on node b".
func (o *options) asked() string {
	asked, named := o.rows, "named"
	if o.rows == "containers" {
		named = "of pod"
	}
	if o.subject == ofSizing {
		asked = "workloads"
	}
	for _, part := range [][2]string{
		{named, o.request.Name}, {"in namespace", o.request.Namespace},
		{"on node", o.request.Node}, {"for selector", o.request.Labels},
	} {
		if part[1] != "" {
			asked += fmt.Sprintf(" %s %q", part[0], part[1])
		}
	}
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

// writeRemarks breaks lines between words if they are for a screen.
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

// follow goes on after a failure, unless it is the first reading that fails.
func (o *options) follow(ctx context.Context) error {
	redraws := o.output.isText() && isScreen(o.Out)
	progress := newProgress(o.ErrOut)
	for isFirst := true; ; isFirst, progress = false, newProgress(io.Discard) {
		r, err := o.read(ctx, progress)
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
			o.noHeaders = o.noHeaders || o.output == asCSV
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

// redraw shows as many rows as the screen holds. After a failure it shows that alone, and no old values.
func (o *options) redraw(r *reading, failure error) error {
	var frame bytes.Buffer
	style := o.style()
	_, height := sizeOf(o.Out)
	for style.MaxRows = height; style.MaxRows > 0; style.MaxRows-- {
		frame.Reset()
		fmt.Fprintf(&frame, "Every %s: %s at %s\n", o.interval, o.rows, time.Now().Format(time.TimeOnly))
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
