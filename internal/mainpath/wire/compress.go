package wire

import (
	"net/http"

	"github.com/klauspost/compress/gzhttp"
	"github.com/klauspost/compress/gzip"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/features"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
)

// compressAbove is the size from which the library would compress a response.
const compressAbove = 128 << 10

// CompressLists compresses large lists with a faster gzip than the library's, which would take most of a list's time
// (see BenchmarkCompressedList). The request's context must already have its RequestInfo.
func CompressLists(next http.Handler) http.Handler {
	if !utilfeature.DefaultFeatureGate.Enabled(features.APIResponseCompression) {
		return next
	}
	wrap, err := gzhttp.NewWrapper(
		gzhttp.MinSize(compressAbove), gzhttp.CompressionLevel(gzip.BestSpeed), gzhttp.EnableZstd(false))
	utilruntime.Must(err) // the options are constants
	compressed := wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Without the header, the library does not compress the response a second time.
		plain := *r
		plain.Header = r.Header.Clone()
		plain.Header.Del("Accept-Encoding")
		next.ServeHTTP(w, &plain)
	}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if info, known := request.RequestInfoFrom(r.Context()); known && info.Verb == "list" {
			compressed(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}
