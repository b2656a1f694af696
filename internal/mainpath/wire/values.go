package wire

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/metricsserver/metrics-server/internal/mainpath/inventory"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// labelCache keeps the encoding of the last set of labels. The next item in a list often has the same labels.
type labelCache struct {
	labels  inventory.Labels
	encoded []byte
}

func (c *labelCache) get(labels inventory.Labels, encode func([]byte, inventory.Labels) []byte) []byte {
	if labels != c.labels {
		c.labels, c.encoded = labels, encode(c.encoded[:0], labels)
	}
	return c.encoded
}

// quantity is one entry of a usage.
type quantity struct {
	name   corev1.ResourceName
	amount int64
}

// quantitiesOf returns a usage's entries in the order of their names. Some may be absent.
func quantitiesOf(u *usage.Usage) [4]quantity {
	return [...]quantity{
		{corev1.ResourceCPU, u.NanoCores}, {corev1.ResourceEphemeralStorage, u.Storage},
		{corev1.ResourceMemory, u.Memory}, {usage.ResourceSwap, u.Swap},
	}
}

func (q quantity) absent() bool { return q.amount == sample.Absent }

// appendTo writes the amount in resource.Quantity's canonical form.
func (q quantity) appendTo(b []byte) []byte {
	n, power := q.amount, 0
	switch {
	case n == 0:
		return append(b, '0')
	case q.name == corev1.ResourceCPU:
		for ; n%1000 == 0; power++ {
			n /= 1000
		}
		return append(strconv.AppendInt(b, n, 10), [...]string{"n", "u", "m", "", "k", "M", "G"}[power]...)
	case n == 1000:
		// Amounts under 1Ki take decimal suffixes.
		return append(b, "1k"...)
	}
	for ; n%1024 == 0; power++ {
		n /= 1024
	}
	return append(strconv.AppendInt(b, n, 10), [...]string{"", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"}[power]...)
}
