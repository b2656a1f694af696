package decode

import (
	"sync"

	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
)

// Buffer is the memory for one response: the decoder that reads it, and the report that it fills.
type Buffer struct {
	Decoder Decoder
	Report  sample.Report
}

// Pool lets one buffer serve many responses, so that a scrape leaves little garbage. The zero value is ready for use.
// It is safe for concurrent use.
type Pool struct {
	buffers sync.Pool
}

// Get returns a buffer that no one else uses. Call it only once the kubelet has answered, so that waiting for a slow
// kubelet holds no buffer.
func (p *Pool) Get() *Buffer {
	if buffer, ok := p.buffers.Get().(*Buffer); ok {
		return buffer
	}
	return new(Buffer)
}

// Put takes a buffer back. Its report must not be used afterwards. A nil buffer is ignored.
func (p *Pool) Put(buffer *Buffer) {
	if buffer != nil {
		p.buffers.Put(buffer)
	}
}
