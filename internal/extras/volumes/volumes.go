// Package volumes makes the report on volumes: how much space and how many inodes are used and available.
//
// A volume is a claim or a node's filesystem. A claim is a PersistentVolumeClaim that a pod uses. A node has two
// filesystems: nodefs, with the kubelet's files, and imagefs, with the images.
//
// The package stores nothing. It reads the numbers that storage has from the full Summary.
package volumes

import (
	"cmp"
	"slices"

	"github.com/metricsserver/metrics-server/internal/common/reason"
	"github.com/metricsserver/metrics-server/internal/common/report"
	"github.com/metricsserver/metrics-server/internal/mainpath/sample"
	"github.com/metricsserver/metrics-server/internal/mainpath/usage"
)

// Reporter describes volumes. Its inventory must keep the names of pods' claims.
type Reporter struct{ Join *usage.Join }

// DescribePod returns a pod's item in the report on volumes, or false if the pod has no claim. It uses only numbers
// from the pod's own node, and only for claims that the pod's spec names.
func (r Reporter) DescribePod(item *usage.Item, _ usage.Absence) (report.Item, bool) {
	pod := r.Join.Inventory.Pod(item.Position)
	if pod == nil || len(pod.Claims) == 0 {
		return report.Item{}, false
	}
	described := report.Item{Node: pod.Node.Value()}
	values, key, why := r.Join.ValuesOfPod(pod)
	// A pod may mount a claim twice.
	for _, claim := range slices.Compact(slices.Sorted(slices.Values(pod.Claims))) {
		volume := report.Value{Name: claim, Reason: why.String()}
		if why == reason.None {
			claimHash := sample.HashNamespaced(sample.HashOf(item.Namespace), sample.HashOf(claim))
			volume = read(claim, values, sample.StatKey{Of: key, Claim: claimHash})
		}
		described.Volumes = append(described.Volumes, volume)
	}
	return described, true
}

// DescribeNode returns a node's item in the report on volumes.
func (r Reporter) DescribeNode(item *usage.Item, _ usage.Absence) (report.Item, bool) {
	var described report.Item
	values, why := r.Join.ValuesOf(item.Node)
	for _, name := range []string{report.NodeFS, report.ImageFS} {
		filesystem := report.Value{Name: name, Reason: why.String()}
		if why == reason.None {
			filesystem = read(name, values, sample.StatKey{Claim: sample.HashOf(name)})
		}
		described.Volumes = append(described.Volumes, filesystem)
	}
	return described, true
}

// read returns the space on one volume. The key names the volume, and read fills in its Stat.
func read(name string, values usage.NodeValues, key sample.StatKey) report.Value {
	now := sample.Now()
	amount := func(stat sample.Stat) (int64, reason.Reason) {
		key.Stat = stat
		gauge, why := values.Gauge(key, now)
		return int64(gauge.Value), why
	}
	capacity, whyNoCapacity := amount(sample.VolumeCapacity)
	used, whyNoUsed := amount(sample.VolumeUsed)
	available, whyNoAvailable := amount(sample.VolumeAvailable)
	why := cmp.Or(whyNoCapacity, whyNoUsed, whyNoAvailable)
	if why == reason.NotReported {
		why = reason.NoVolumeStats
	}
	if why != reason.None {
		return report.Value{Name: name, Reason: why.String()}
	}
	filesystem := report.Filesystem{CapacityBytes: capacity, UsedBytes: used, AvailableBytes: available}
	inodes, whyNoInodes := amount(sample.VolumeInodes)
	inodesUsed, whyNoInodesUsed := amount(sample.VolumeInodesUsed)
	if cmp.Or(whyNoInodes, whyNoInodesUsed) == reason.None {
		filesystem.Inodes, filesystem.InodesUsed = inodes, inodesUsed
	}
	return report.Value{Name: name, Filesystem: &filesystem}
}
