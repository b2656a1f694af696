package doctor

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/metricsserver/metrics-server/internal/common/reason"
)

const (
	shownObjects = 10
	shownDetails = 50
	maxLine      = 900
)

func (d Diagnosis) writeJSON(out io.Writer) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(d)
}

// WriteText prints the findings for a terminal. Much text comes from the cluster, so each line is made printable.
func (d Diagnosis) WriteText(out io.Writer) error {
	var text strings.Builder
	detail := func(label, line string) {
		if line != "" {
			fmt.Fprintf(&text, "%10s %-7s %s\n", "", label, reason.Printable(line, maxLine))
		}
	}
	for _, f := range d.Findings {
		label := string(f.Status)
		if f.Status == fault {
			label = strings.ToUpper(label)
		}
		fmt.Fprintf(&text, "%-10s %s\n", label, reason.Printable(f.headline(), maxLine))
		detail("Cause:", f.Cause)
		for _, line := range f.Details[:min(len(f.Details), shownDetails)] {
			detail("-", line)
		}
		if more := len(f.Details) - shownDetails; more > 0 {
			detail("-", fmt.Sprintf("and %d more (see -o json)", more))
		}
		for _, effect := range f.Effects {
			detail("Effect:", effect.headline())
		}
		detail("Fix:", f.Fix)
		// A command that was cut or changed would do something else.
		if reason.Printable(f.Command, maxLine) == f.Command {
			detail("Run:", f.Command)
		}
		detail("See:", f.See)
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func (f finding) headline() string {
	line := f.Summary
	if f.Reason != "" {
		line += " [" + f.Reason + "]"
	}
	if len(f.Objects) > 0 {
		line += ": " + strings.Join(f.Objects[:min(len(f.Objects), shownObjects)], ", ")
	}
	if more := len(f.Objects) - shownObjects; more > 0 {
		line += fmt.Sprintf(" and %d more (see -o json)", more)
	}
	return line
}
