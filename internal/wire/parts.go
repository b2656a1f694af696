package wire

import (
	"bufio"
	"bytes"
	"io"
	"runtime"

	"github.com/metricsserver/metrics-server/internal/usage"
)

const (
	// compressAbove is the library's threshold.
	compressAbove = 128 << 10
	// usagesInPart makes a part of typical pods about that large.
	usagesInPart = 1024
	// partsAtOnce is how many parts of one body may be unfinished.
	partsAtOnce = 4
)

// batch holds copies of the items of one part.
type batch struct {
	items  []usage.Item
	usages []usage.Usage
}

func (p *Bodies) batch() *batch {
	if used, ok := p.batches.Get().(*batch); ok {
		*used = batch{used.items[:0], used.usages[:0]}
		return used
	}
	return &batch{make([]usage.Item, 0, usagesInPart/2), make([]usage.Usage, 0, usagesInPart)}
}

func (b *batch) add(item *usage.Item) {
	first := len(b.usages)
	b.items, b.usages = append(b.items, *item), append(b.usages, item.Usages...)
	b.items[len(b.items)-1].Usages = b.usages[first:]
}

func (b *batch) isFull() bool { return len(b.usages) >= usagesInPart }

// piece is a stretch of a response, as it is sent.
type piece struct {
	bytes []byte
	// size and checksum are those before compression.
	size     int
	checksum uint32
}

// part is a batch on its way to being a piece.
type part struct {
	// done is closed once piece is set.
	done chan struct{}
	piece
}

// startPart takes a batch over.
func (b *Body) startPart(items *batch) {
	p := &part{done: make(chan struct{})}
	b.parts = append(b.parts, p)
	go func() {
		defer close(p.done)
		// Parts that hand the core to one another would keep requests waiting in
		// the scheduler's global queue.
		runtime.Gosched()
		encoded := b.pool.buffer()
		for i := range items.items {
			encoded.bytes = b.format.appendItem(encoded.bytes, &items.items[i], false, &encoded.labels)
		}
		p.piece = b.pack(encoded.bytes)
		b.pool.batches.Put(items)
		b.pool.buffers.Put(encoded)
	}()
	if len(b.parts) >= partsAtOnce {
		<-b.parts[len(b.parts)-partsAtOnce].done
	}
}

// pack keeps no part of plain.
func (b *Body) pack(plain []byte) piece {
	if b.gzip {
		return b.pool.deflate(plain)
	}
	return piece{bytes: bytes.Clone(plain), size: len(plain)}
}

func writePieces(w io.Writer, pieces []piece) error {
	// The writer keeps its first error for Flush.
	out := bufio.NewWriterSize(w, 64<<10)
	for _, p := range pieces {
		_, _ = out.Write(p.bytes)
	}
	return out.Flush()
}
