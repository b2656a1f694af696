package doctor

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/metricsserver/metrics-server/internal/reason"
)

const (
	shownObjects = 10
	maxLine      = 900
)

func (d diagnosis) writeJSON(out io.Writer) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(d)
}

// writeText prints much that the cluster said, so every line is made printable.
func (d diagnosis) writeText(out io.Writer) error {
	var text strings.Builder
	for _, f := range d.Findings {
		label, summary := string(f.Status), f.Summary
		if f.Status == fault {
			label = strings.ToUpper(label)
		}
		if f.Reason != "" {
			summary += " [" + f.Reason + "]"
		}
		if len(f.Objects) > 0 {
			summary += ": " + strings.Join(f.Objects[:min(len(f.Objects), shownObjects)], ", ")
		}
		if more := len(f.Objects) - shownObjects; more > 0 {
			summary += fmt.Sprintf(" and %d more (see -o json)", more)
		}
		fmt.Fprintf(&text, "%-10s %s\n", label, reason.Printable(summary, maxLine))
		for _, line := range [][2]string{{"Cause:", f.Cause}, {"Fix:", f.Fix}, {"Run:", f.Command}} {
			if line[1] != "" {
				fmt.Fprintf(&text, "%10s %-6s %s\n", "", line[0], reason.Printable(line[1], maxLine))
			}
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}

// kubectl returns a command to paste. Names come from the cluster, and some may hold anything.
func kubectl(args ...string) string {
	plain := regexp.MustCompile(`^[\w.,:/=@-]+$`)
	for i, arg := range args {
		if !plain.MatchString(arg) {
			args[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return "kubectl " + strings.Join(args, " ")
}
