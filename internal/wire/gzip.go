package wire

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/klauspost/compress/flate"
)

const (
	gzipHeader = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
	// lastBlock is an empty deflate block that ends the stream.
	lastBlock = "\x01\x00\x00\xff\xff"
)

type deflater struct {
	*flate.Writer
	out bytes.Buffer
}

// deflate returns blocks that refer to nothing outside themselves and end on a
// byte, so that pieces can be made apart and then joined.
func (p *Bodies) deflate(plain []byte) piece {
	d, ok := p.deflaters.Get().(*deflater)
	if !ok {
		d = &deflater{}
		d.Writer, _ = flate.NewWriter(&d.out, flate.BestSpeed)
	}
	defer p.deflaters.Put(d)
	d.out.Reset()
	d.Reset(&d.out)
	// A bytes.Buffer takes every write.
	_, _ = d.Write(plain)
	_ = d.Flush()
	return piece{bytes.Clone(d.out.Bytes()), len(plain), crc32.ChecksumIEEE(plain)}
}

// asGzipMember frames deflated pieces as one member: some clients read only the first.
func asGzipMember(deflated []piece) []piece {
	var checksum, size uint32
	for _, p := range deflated {
		checksum, size = joinChecksums(checksum, p.checksum, p.size), size+uint32(p.size)
	}
	trailer := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32([]byte(lastBlock), checksum), size)
	return slices.Concat([]piece{{bytes: []byte(gzipHeader)}}, deflated, []piece{{bytes: trailer}})
}

// joinChecksums returns the CRC-32 of two texts in a row, from that of each.
//
// A checksum is a remainder of polynomials over single bits, with x^0 in the top
// bit. Each byte that follows a text multiplies its share of the result by x^8.
func joinChecksums(first, second uint32, secondLength int) uint32 {
	for factor := uint32(1 << (31 - 8)); secondLength > 0; secondLength /= 2 {
		if secondLength%2 == 1 {
			first = multiply(first, factor)
		}
		factor = multiply(factor, factor)
	}
	return first ^ second
}

func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b * (a >> 31)
		b = b>>1 ^ crc32.IEEE*(b&1)
	}
	return product
}
