package decode

import (
	"bytes"
	"fmt"
)

// nesting counts the brackets in a value that is being skipped. It counts only the kind that the value begins with,
// since in valid JSON the other kind cannot change where the value ends.
type nesting struct {
	opening, closing byte
	level, limit     int
}

// step counts a bracket, and reports whether the skip goes on.
func (n *nesting) step(bracket byte) bool {
	if bracket == n.opening {
		n.level++
	} else {
		n.level--
	}
	return 0 < n.level && n.level <= n.limit
}

// skipNested skips the object or array that starts at the current byte.
func (s *scanner) skipNested() {
	s.pos++
	s.skipInside(s.data[s.pos-1])
}

// leave skips the rest of the current object, including its closing bracket.
func (s *scanner) leave() {
	s.depth--
	s.skipInside('{')
}

func (s *scanner) skipInside(opening byte) {
	const openingToClosing = '}' - '{'
	n := nesting{opening: opening, closing: opening + openingToClosing, level: 1, limit: maxDepth - s.depth}
	for more := true; more; {
		more = s.skipIndented(&n) && s.skipAny(&n)
	}
	if n.level > n.limit {
		s.fail(fmt.Errorf("%w: nested more than %d deep", ErrTooLarge, maxDepth))
	}
}

// skipIndented is the fast path, which skips over half of a Summary. It jumps from bracket to bracket, as long as each
// is at the end of a line, as kubelets write them. Such a bracket cannot be inside a string, because a JSON string has
// no line breaks. It reports whether there is more to skip.
func (s *scanner) skipIndented(n *nesting) bool {
	for rest := s.data[s.pos:]; ; {
		closing := bytes.IndexByte(rest, n.closing)
		if closing < 0 || !endsLine(rest[closing+1:]) {
			return true
		}
		level := n.level
		for before := rest[:closing]; ; level++ {
			opening := bytes.IndexByte(before, n.opening)
			if opening < 0 {
				break
			}
			before = before[opening+1:]
			if !endsLine(before) || level == n.limit {
				return true
			}
		}
		s.pos += closing + 1
		rest = rest[closing+1:]
		n.level = level - 1
		if n.level == 0 {
			return false
		}
	}
}

func endsLine(after []byte) bool {
	return len(after) > 1 && (after[0] == '\n' || after[0] == ',' && after[1] == '\n')
}

// skipAny is the slow path, for JSON with any layout. It stops at the end of the value, or at a closing bracket that
// ends a line, where the fast path can continue. It reports whether there is more to skip.
func (s *scanner) skipAny(n *nesting) bool {
	var text quoting
	for s.pos < len(s.data) || s.fill() {
		s.pos += text.pass(s.data[s.pos:], n)
		if s.pos == len(s.data) {
			continue
		}
		for more := true; more && len(s.data)-s.pos < len("},\n"); {
			more = s.fill()
		}
		bracket, atLineEnd := s.data[s.pos], endsLine(s.data[s.pos+1:])
		s.pos++
		text.escaped = false
		// A bracket at the end of a line counts even inside an unclosed string, as it does in skipIndented.
		if text.inString && !atLineEnd {
			continue
		}
		more := n.step(bracket)
		if !more || atLineEnd && bracket == n.closing {
			return more
		}
	}
	s.failSyntax("a closing bracket")
	return false
}

// quoting tracks whether we are inside a string. A line break ends every string.
type quoting struct{ inString, escaped bool }

// pass returns how many bytes of data come before the next of n's brackets.
func (q *quoting) pass(data []byte, n *nesting) int {
	for i, c := range data {
		switch {
		case c == n.opening, c == n.closing:
			return i
		case c == '\n':
			*q = quoting{}
		case q.escaped:
			q.escaped = false
		case c == '"':
			q.inString = !q.inString
		case c == '\\':
			q.escaped = q.inString
		}
	}
	return len(data)
}
