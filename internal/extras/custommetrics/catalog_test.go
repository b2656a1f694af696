package custommetrics

import (
	"testing"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
)

func TestAQuantityKeepsSixDecimalsAndDoesNotOverflow(t *testing.T) {
	for value, want := range map[float64]string{
		0: "0", 0.2: "200m", 1.0 / 3: "333333u", 209715201: "209715201", 1e13 + 0.5: "10T",
	} {
		if got := (reading{value: value}).quantity(); got.String() != want {
			t.Errorf("%v: got %s, want %s", value, &got, want)
		}
	}
}

func TestAShareOfNothingHasNoValue(t *testing.T) {
	share := func(part reading, whole float64) reading {
		allocatable := func(*inventory.Node) float64 { return whole }
		return shareOf(func(*subject) reading { return part }, allocatable)(&subject{})
	}
	if got := share(reading{value: 1}, 4); got != (reading{value: 0.25}) {
		t.Errorf("of 4: got %+v", got)
	}
	if got := share(reading{value: 1}, 0); got.why != reason.NotReported {
		t.Errorf("of 0: got %+v", got)
	}
	if got := share(reading{why: reason.KubeletTimeout}, 0); got.why != reason.KubeletTimeout {
		t.Errorf("the reason was lost: got %+v", got)
	}
}
