package decode

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/bits"
	"unicode/utf8"
)

// scanner reads JSON as it arrives. After an error, every method finds nothing. An object is read with this loop, which
// does not run at all if the value is not an object:
//
//	for ok := s.enter('{') == present; ok && s.member(); {
//		// Look at s.key, and then read or skip the member's value.
//	}
//
// It is less strict than JSON, so that one bad value does not lose the whole response. An unquoted word, such as NaN,
// is just a value of the wrong type. In a value that is skipped, only the brackets are checked.
type scanner struct {
	input
	err   error
	depth int
	// opened is whether the last token began an object or an array.
	opened bool
	// key is the name of the current member; long names are cut.
	key       []byte
	keyBuffer [32]byte
}

// presence says whether a value has the expected type, is null, or has another type.
type presence uint8

const (
	present presence = iota
	null
	wrongType
)

const (
	// These have the same byte in all eight places of a uint64, to examine eight bytes of input at once.
	eightOnes   = 0x0101010101010101
	eightSpaces = ' ' * eightOnes
)

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
	s.data, s.pos, s.readErr = s.data[:0], 0, s.err
}

func (s *scanner) failSyntax(expected string) {
	if err := s.failure(); err != nil && s.pos == len(s.data) {
		s.fail(err)
		return
	}
	found := "the end"
	if s.pos < len(s.data) {
		found = fmt.Sprintf("%q", s.data[s.pos:min(s.pos+16, len(s.data))])
	}
	s.fail(fmt.Errorf("%w: expected %s in JSON, found %s", ErrMalformed, expected, found))
}

// peek returns the first byte of the next token, or 0 at the end.
func (s *scanner) peek() byte {
	if s.pos < len(s.data) && s.data[s.pos] > ' ' {
		return s.data[s.pos]
	}
	return s.peekPastSpace()
}

func (s *scanner) peekPastSpace() byte {
	for {
		data, pos := s.data, s.pos
		for pos < len(data) {
			c := data[pos]
			if c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
				s.pos = pos
				return c
			}
			pos++
			// A third of a Summary is indentation, so skip up to eight spaces at once.
			if pos+8 <= len(data) {
				pos += bits.TrailingZeros64(binary.LittleEndian.Uint64(data[pos:])^eightSpaces) / 8
			}
		}
		s.pos = pos
		if !s.fill() {
			return 0
		}
	}
}

// enter steps into an object or array, given its opening bracket. It skips
// any other value.
func (s *scanner) enter(bracket byte) presence {
	if s.peek() != bracket {
		return s.other()
	}
	s.pos++
	s.depth++
	s.opened = true
	return present
}

// other skips a value that does not have the expected type.
func (s *scanner) other() presence {
	switch s.peek() {
	case '{', '[':
		s.skipNested()
	case '"':
		s.skipString()
	default:
		if string(s.word()) == "null" {
			return null
		}
	}
	return wrongType
}

func (s *scanner) skip() { s.other() }

// more moves to the next element of an object or array, given its closing bracket. It reports false at the end.
func (s *scanner) more(bracket byte) bool {
	c, opened := s.peek(), s.opened
	s.opened = false
	switch {
	case c == bracket:
		s.pos++
		s.depth--
		return false
	case opened:
		return s.err == nil
	case c == ',':
		s.pos++
		return true
	}
	s.failSyntax("a comma or a closing bracket")
	return false
}

// member steps to the value of an object's next member, and sets s.key.
func (s *scanner) member() bool {
	if !s.more('}') {
		return false
	}
	if s.peek() != '"' {
		s.failSyntax("a member's name")
		return false
	}
	name, _ := s.text()
	s.key = s.keyBuffer[:copy(s.keyBuffer[:], name)]
	if s.peek() != ':' {
		s.failSyntax("a colon")
		return false
	}
	s.pos++
	return true
}

// notPlain looks at eight bytes at once. The lowest bit that is set in its result belongs to the first quote, backslash
// or non-ASCII byte. The result is zero if there is none.
func notPlain(word uint64) uint64 {
	quotes, backslashes := word^('"'*eightOnes), word^('\\'*eightOnes)
	return ((quotes - eightOnes) | (backslashes - eightOnes) | word) & (0x80 * eightOnes)
}

// plainEnd returns the index of the first quote, backslash or non-ASCII byte at
// or after pos, or the length of data.
func plainEnd(data []byte, pos int) int {
	for ; pos+8 <= len(data); pos += 8 {
		if found := notPlain(binary.LittleEndian.Uint64(data[pos:])); found != 0 {
			return pos + bits.TrailingZeros64(found)/8
		}
	}
	for pos < len(data) && data[pos] != '"' && data[pos] != '\\' && data[pos] < utf8.RuneSelf {
		pos++
	}
	return pos
}

// text reads a string. The result is valid until the scanner is next used. A
// string longer than the buffer counts as the wrong type.
func (s *scanner) text() ([]byte, presence) {
	if s.peek() != '"' {
		return nil, s.other()
	}
	data, first := s.data, s.pos+1
	if end := plainEnd(data, first); end < len(data) && data[end] == '"' {
		s.pos = end + 1
		return data[first:end], present
	}
	return s.anyText()
}

// anyText is the slow path of text, for a string that has escapes or non-ASCII bytes, or is not yet all in the buffer.
func (s *scanner) anyText() ([]byte, presence) {
	for length, plain := 1, true; ; {
		end := plainEnd(s.data, min(s.pos+length, len(s.data)))
		length = max(length, end-s.pos)
		switch {
		case end == len(s.data):
			if !s.fill() {
				s.skipString()
				return nil, wrongType
			}
		case s.data[end] == '"':
			quoted := s.data[s.pos : end+1]
			s.pos = end + 1
			if plain {
				return quoted[1:length], present
			}
			return unquote(quoted)
		case s.data[end] == '\\':
			length, plain = length+2, false
		default:
			length, plain = length+1, false
		}
	}
}

func unquote(quoted []byte) ([]byte, presence) {
	var text string
	if json.Unmarshal(bytes.Clone(quoted), &text) != nil {
		return nil, wrongType
	}
	return []byte(text), present
}

// skipString skips the string that starts at the current byte.
func (s *scanner) skipString() {
	s.pos++
	for escaped := false; ; s.pos++ {
		if !escaped {
			s.pos = plainEnd(s.data, s.pos)
		}
		if s.pos == len(s.data) && !s.fill() {
			s.failSyntax("the end of a string")
			return
		}
		c := s.data[s.pos]
		if c == '"' && !escaped {
			s.pos++
			return
		}
		escaped = c == '\\' && !escaped
	}
}

// endsWord holds the bytes that end a number or a bare word.
var endsWord = func() (table [256]bool) {
	for _, c := range []byte("\x00 \t\r\n,:[]{}\"") {
		table[c] = true
	}
	return table
}()

// word reads a number or a bare word. The result is valid until the scanner is
// next used. A word longer than the buffer comes back empty.
func (s *scanner) word() []byte {
	length, overlong := 0, false
	for {
		data := s.data[s.pos:]
		for length < len(data) && !endsWord[data[length]] {
			length++
		}
		if length < len(data) {
			break
		}
		if length == cap(s.data) {
			s.pos, length, overlong = len(s.data), 0, true
		}
		if !s.fill() {
			break
		}
	}
	if length == 0 && !overlong {
		s.failSyntax("a value")
		return nil
	}
	s.pos += length
	if overlong {
		return nil
	}
	return s.data[s.pos-length : s.pos]
}

// number reads the text of a number, which is valid until the scanner is next used.
func (s *scanner) number() ([]byte, presence) {
	first := s.peek()
	if first < '0' || first > '9' {
		return nil, s.other()
	}
	return s.word(), present
}
