// Package safetext makes text from outside fit for a header, a log or a message.
package safetext

import "strings"

// Line returns text as printable ASCII on one line, cut to at most limit bytes
// and an ellipsis.
func Line(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "..."
	}
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t':
			return ' '
		case r < ' ' || r > '~':
			return '?'
		}
		return r
	}, strings.TrimSpace(text))
}
