package connections

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/endpoints/responsewriter"
)

// A large write is split into pieces of pieceSize, so that it does not look stalled while the client is reading.
const pieceSize = 132 << 10

// Response is an HTTP response in progress. Only the handler may write to it. IsSlow and Disconnect are safe for
// concurrent use.
type Response struct {
	http.ResponseWriter
	stall stallDetector

	mu sync.Mutex
	// finished is set when the handler returns, after which the writer must not be touched.
	finished bool
}

type responseKey struct{}

// ResponseOf returns a request's response, for code that has only the context. It returns nil if the request did not
// pass through DropStalled.
func ResponseOf(ctx context.Context) *Response {
	r, _ := ctx.Value(responseKey{}).(*Response)
	return r
}

// DropStalled ends each response that its client stops reading.
func DropStalled(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r := &Response{ResponseWriter: w}
		r.stall.disconnect = r.Disconnect
		defer r.finish()
		next.ServeHTTP(responsewriter.WrapForHTTP1Or2(r),
			request.WithContext(context.WithValue(request.Context(), responseKey{}, r)))
	})
}

// Unwrap implements responsewriter.UserProvidedDecorator.
func (r *Response) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *Response) Write(p []byte) (written int, _ error) {
	for piece := range slices.Chunk(p, pieceSize) {
		r.stall.beginWrite()
		n, err := r.ResponseWriter.Write(piece)
		r.stall.endWrite()
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// Flush implements http.Flusher.
func (r *Response) Flush() {
	r.stall.beginWrite()
	defer r.stall.endWrite()
	// A failure shows in the request's context, and in the next write.
	_ = http.NewResponseController(r.ResponseWriter).Flush()
}

// IsSlow reports whether a write is waiting for a slow client now. It is false for a nil Response.
func (r *Response) IsSlow() bool { return r != nil && r.stall.isSlow() }

// Disconnect closes an HTTP/1.1 connection, or resets one stream of HTTP/2.
func (r *Response) Disconnect() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.finished {
		// It fails only on a connection that is already gone.
		_ = http.NewResponseController(r.ResponseWriter).SetWriteDeadline(time.Unix(1, 0))
	}
}

func (r *Response) finish() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.finished = true
}
