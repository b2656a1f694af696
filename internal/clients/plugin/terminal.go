package plugin

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/metricsserver/metrics-server/internal/clients/plugin/table"
)

const (
	// The usual size is used when the output is not a terminal.
	usualWidth, usualHeight = 120, 24
	clearScreen             = "\x1b[H\x1b[J"
	// progressAfter delays the progress line, so that it does not flicker when the answer is quick.
	progressAfter = 500 * time.Millisecond
)

func isScreen(w io.Writer) bool { return printers.IsTerminal(w) && os.Getenv("TERM") != "dumb" }

func sizeOf(w io.Writer) (width, height int) {
	file, isFile := w.(*os.File)
	if !isFile {
		return usualWidth, usualHeight
	}
	width, height, err := term.GetSize(int(file.Fd()))
	if err != nil || width <= 0 || height <= 0 {
		return usualWidth, usualHeight
	}
	return width, height
}

func (o *options) style() table.Style {
	width, _ := sizeOf(o.Out)
	return table.Style{
		Width: width, Wide: o.output == wide, NoHeaders: o.noHeaders,
		Screen: isScreen(o.Out), Decorate: printers.AllowsColorOutput(o.Out),
	}
}

var colours = regexp.MustCompile("\x1b\\[[0-9]+m")

// linesOn counts the lines that text takes on a screen of that width, where long lines wrap.
func linesOn(width int, text string) (lines int) {
	for line := range strings.Lines(colours.ReplaceAllString(text, "")) {
		lines += 1 + max(0, utf8.RuneCountInString(strings.TrimSuffix(line, "\n"))-1)/width
	}
	return lines
}

// progress shows how much has been read, on one line that it overwrites. It writes only to a terminal.
type progress struct {
	out     io.Writer
	started time.Time
	shown   int
}

func newProgress(out io.Writer) *progress {
	if !printers.IsTerminal(out) {
		out = io.Discard
	}
	return &progress{out: out, started: time.Now()}
}

func (p *progress) show(what string, read int) {
	if time.Since(p.started) >= progressAfter {
		line := fmt.Sprintf("Reading %s: %d", what, read)
		p.shown = max(p.shown, len(line))
		_, _ = fmt.Fprintf(p.out, "\r%-*s", p.shown, line)
	}
}

func (p *progress) clear() {
	if p.shown > 0 {
		_, _ = fmt.Fprintf(p.out, "\r%*s\r", p.shown, "")
	}
}
