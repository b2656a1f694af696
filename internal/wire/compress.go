package wire

import (
	"bufio"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
)

// compressAbove is the library's threshold for a response's first write.
const compressAbove = 128 << 10

// Compress gzips the large responses to the requests that applies accepts, in the
// library's place: its compressor takes as long as all the rest of a list.
func Compress(next http.Handler, applies func(*http.Request) bool) http.Handler {
	compressors := &sync.Pool{New: func() any {
		deflater, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed)
		return &compressor{Writer: deflater, out: bufio.NewWriterSize(nil, 64<<10)}
	}}
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if !acceptsGzip(request.Header) || !applies(request) {
			next.ServeHTTP(w, request)
			return
		}
		plain := *request
		plain.Header = request.Header.Clone()
		plain.Header.Del("Accept-Encoding")
		response := &compressing{ResponseWriter: w, compressors: compressors, status: http.StatusOK}
		next.ServeHTTP(response, &plain)
		response.finish()
	})
}

func acceptsGzip(header http.Header) bool {
	return slices.ContainsFunc(strings.Split(header.Get("Accept-Encoding"), ","), func(coding string) bool { return strings.TrimSpace(coding) == "gzip" })
}

// compressor gathers its output, since each write to HTTP/2 waits for a frame to be sent.
type compressor struct {
	*gzip.Writer
	out *bufio.Writer
}

// compressing holds back the header until the first write shows the response's size.
type compressing struct {
	http.ResponseWriter
	compressors *sync.Pool
	status      int
	begun       bool
	compressor  *compressor
}

func (c *compressing) WriteHeader(status int) { c.status = status }

func (c *compressing) begin(firstWrite int) {
	if c.begun {
		return
	}
	c.begun = true
	if firstWrite > compressAbove {
		c.Header().Set("Content-Encoding", "gzip")
		c.Header().Add("Vary", "Accept-Encoding")
		c.compressor, _ = c.compressors.Get().(*compressor)
		c.compressor.out.Reset(c.ResponseWriter)
		c.compressor.Reset(c.compressor.out)
	}
	c.ResponseWriter.WriteHeader(c.status)
}

func (c *compressing) Write(p []byte) (int, error) {
	if c.begin(len(p)); c.compressor != nil {
		return c.compressor.Write(p)
	}
	return c.ResponseWriter.Write(p)
}

func (c *compressing) finish() {
	if c.begin(0); c.compressor != nil {
		// These fail only if the client is gone.
		_ = c.compressor.Close()
		_ = c.compressor.out.Flush()
		c.compressor.out.Reset(nil)
		c.compressors.Put(c.compressor)
	}
}
