package doctor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/metricsserver/metrics-server/internal/reason"
)

func TestHeavyTrafficBetweenZones(t *testing.T) {
	for name, c := range map[string]struct {
		traffic *reason.CrossZone
		want    string
	}{
		"the default source": {nil, ""},
		"little traffic":     {&reason.CrossZone{Bytes: 2e6, Seconds: 60}, ""},
		"a first round":      {&reason.CrossZone{Bytes: 2e9, Seconds: 5}, ""},
		"much traffic":       {&reason.CrossZone{Bytes: 8e6, Seconds: 60}, "about 346 GB a month"},
		"by a flag":          {&reason.CrossZone{Bytes: 8e6, Seconds: 60}, "--kubelet-source=zonal"},
		"by the extras":      {&reason.CrossZone{Bytes: 8e6, Seconds: 60, ForExtras: true}, "full Summary"},
	} {
		var e examination
		e.checkZones(c.traffic)
		if got := fmt.Sprint(e.findings); !strings.Contains(got, c.want) || (len(e.findings) == 0) != (c.want == "") {
			t.Errorf("%s: got %s, want %q", name, got, c.want)
		}
	}
}
