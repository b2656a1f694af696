package api

import (
	"encoding/base64"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// tokenFormat changes if the token does. Replicas of different releases serve
// the pages of one list during a rollout, so a release must read the last format.
const tokenFormat = 1

// page is what one list request asks for.
type page struct {
	query usage.Query
	limit int64
	// conversion is nil for a plain list.
	conversion *conversion
	// builtWhole is set for a report or a list of custom metrics, which is encoded in memory and not streamed.
	builtWhole bool
	// version is the resource version of the first page, from which a watch can follow.
	version uint64
}

// token holds a position in the order of names, so that any replica can continue
// a list. With watches on, it also carries the first page's resource version along.
type token struct {
	Format    int    `json:"format"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Version   uint64 `json:"version,omitempty"`
}

func encodeToken(last inventory.Position, version uint64) string {
	//nolint:errchkjson // strings and numbers always encode
	encoded, _ := json.Marshal(token{tokenFormat, last.Namespace, last.Name, version})
	return base64.RawURLEncoding.EncodeToString(encoded)
}

// position sets where a page begins, and its version.
func (r *resource) position(p *page, options *internalversion.ListOptions) error {
	if options.Continue == "" {
		if r.log != nil {
			p.version = r.log.Version()
		}
		if options.ResourceVersionMatch == metav1.ResourceVersionMatchExact &&
			options.ResourceVersion != usage.FormatVersion(p.version) {
			return apierrors.NewResourceExpired(
				"metrics-server keeps no earlier states; list without an exact resourceVersion")
		}
		return nil
	}

	invalid := func(why string) error {
		return apierrors.NewBadRequest("invalid continue token: " + why + "; start the list again")
	}
	var t token
	decoded, err := base64.RawURLEncoding.DecodeString(options.Continue)
	switch {
	case err != nil || json.Unmarshal(decoded, &t) != nil || t.Format != tokenFormat || t.Name == "":
		return invalid("it was not issued by metrics-server")
	case r.ofNodes != (t.Namespace == ""):
		return invalid("it belongs to a list of another resource")
	case p.query.Namespace != "" && !r.ofNodes && t.Namespace != p.query.Namespace:
		return invalid("it belongs to a list of another namespace")
	}
	p.query.After, p.version = inventory.Position{Namespace: t.Namespace, Name: t.Name}, t.Version
	return nil
}
