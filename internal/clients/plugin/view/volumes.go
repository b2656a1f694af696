package view

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/metricsserver/metrics-server/internal/clients/plugin/snapshot"
	"github.com/metricsserver/metrics-server/internal/clients/plugin/table"
	"github.com/metricsserver/metrics-server/internal/common/report"
)

// volume is a claim or one of a node's filesystems.
type volume struct {
	// Volume comes from the first pod that has a value for the claim.
	snapshot.Volume
	// pods counts the pods that use the claim.
	pods int
}

// space is the Use% of df. It reaches 100% when a pod can write no more, even if root still can.
func space(fs *report.Filesystem) ratio {
	return ratio{float64(fs.UsedBytes), float64(fs.UsedBytes) + float64(fs.AvailableBytes)}
}

func inodes(fs *report.Filesystem) ratio { return ratio{float64(fs.InodesUsed), float64(fs.Inodes)} }

// fullness returns the used share of space or of inodes, whichever is higher. It is negative if there is no value.
func (v *volume) fullness() float64 {
	if v.Filesystem == nil {
		return -1
	}
	share := func(r ratio) float64 { return r.part / math.Max(r.whole, 1) }
	return max(share(space(v.Filesystem)), share(inodes(v.Filesystem)))
}

// Volumes has a row for each claim that a running pod uses, and for each filesystem of each node. It has no total,
// since several rows can be on one disk.
func Volumes() View {
	return View{Columns: func(r Request) []table.Column { return volumeColumns(r).definitions() }, Read: readVolumes}
}

func readVolumes(ctx context.Context, source Source, r Request) (*Result, error) {
	found, err := source.Claims(ctx, snapshot.Query{Namespace: r.Namespace, Node: r.Node, Labels: r.Labels})
	if err != nil {
		return nil, err
	}
	// The label selector selects pods, so the result then has no nodes.
	if r.Labels == "" {
		found = append(found, source.NodeFilesystems(ctx, snapshot.Query{Name: r.Node})...)
	}
	if r.Name != "" {
		found = slices.DeleteFunc(found, func(v snapshot.Volume) bool { return v.Name != r.Name })
	}
	volumes := mergeSharedClaims(found)
	slices.SortStableFunc(volumes, func(a, b *volume) int { return cmp.Compare(b.fullness(), a.fullness()) })

	all := volumeColumns(r)
	result := &Result{Table: table.Table{Columns: all.definitions()}}
	var withoutMetrics tally
	for _, v := range volumes {
		shared := ""
		if v.pods > 1 {
			shared = fmt.Sprintf("shared by %d pods", v.pods)
		}
		result.Rows = append(result.Rows, all.row(v, v.Reason, shared))
		if v.Reason != "" {
			withoutMetrics.add(v.Reason)
		}
	}
	result.Reasons = withoutMetrics.reasons()
	hasClaims := slices.ContainsFunc(volumes, func(v *volume) bool { return v.pods > 0 })
	if !hasClaims && r.Namespace != "" && r.Name == "" {
		// The rows of nodes could look like an answer for the whole cluster.
		result.Remarks = []string{
			fmt.Sprintf("Found no claims in namespace %q. Use -A to see the claims of all namespaces.", r.Namespace),
		}
	}
	return result, nil
}

// mergeSharedClaims returns one volume for a claim that several pods use.
func mergeSharedClaims(found []snapshot.Volume) (volumes []*volume) {
	claims := map[[2]string]*volume{}
	for _, v := range found {
		if v.Pod == "" {
			volumes = append(volumes, &volume{Volume: v})
			continue
		}
		key := [2]string{v.Namespace, v.Name}
		if claims[key] == nil {
			claims[key] = &volume{Volume: v}
			volumes = append(volumes, claims[key])
		}
		claim := claims[key]
		claim.pods++
		if claim.Filesystem == nil && v.Filesystem != nil {
			claim.Volume = v
		}
	}
	return volumes
}

func volumeColumns(r Request) columnsOf[volume] {
	measured := func(c table.Column, cell func(*report.Filesystem) table.Cell) columnOf[volume] {
		return columnOf[volume]{c, func(v *volume) table.Cell {
			if v.Filesystem == nil {
				return table.Cell{}
			}
			return cell(v.Filesystem)
		}}
	}
	ofSpace := func(name, header string, show table.Show, amount func(*report.Filesystem) int64) columnOf[volume] {
		return measured(table.Column{Name: name, Group: "SPACE", Header: header, Unit: table.Bytes, Show: show},
			func(fs *report.Filesystem) table.Cell { return table.Number(amount(fs)) })
	}
	ofInodes := func(name, header string, amount func(*report.Filesystem) int64) columnOf[volume] {
		return measured(table.Column{Name: name, Group: "INODES", Header: header, Unit: table.Count, Show: table.Wide},
			func(fs *report.Filesystem) table.Cell {
				if fs.Inodes == 0 {
					return table.Cell{}
				}
				return table.Number(amount(fs))
			})
	}
	share := func(name, group string, of func(*report.Filesystem) ratio) columnOf[volume] {
		c := table.Column{Name: name, Group: group, Header: "%USED", Unit: table.Percent, Gauge: nearLimit()}
		return measured(c, func(fs *report.Filesystem) table.Cell { return of(fs).percent() })
	}
	usedBy := text("used-by", table.Always, func(v *volume) string {
		if v.Pod == "" {
			return "node/" + v.Node
		}
		return "pod/" + v.Pod
	})
	return columnsOf[volume]{
		text("namespace", showNamespace(r), func(v *volume) string { return v.Namespace }),
		text("name", table.Always, func(v *volume) string { return v.Name }),
		usedBy,
		ofSpace("size", "SIZE", table.Primary, func(fs *report.Filesystem) int64 { return fs.CapacityBytes }),
		ofSpace("used", "USED", table.Secondary, func(fs *report.Filesystem) int64 { return fs.UsedBytes }),
		ofSpace("available", "AVAIL", table.Useful, func(fs *report.Filesystem) int64 { return fs.AvailableBytes }),
		share("used-percent", "SPACE", space),
		ofInodes("inodes", "ALL", func(fs *report.Filesystem) int64 { return fs.Inodes }),
		ofInodes("inodes-used", "USED", func(fs *report.Filesystem) int64 { return fs.InodesUsed }),
		share("inodes-percent", "INODES", inodes),
		text("node", table.Wide, func(v *volume) string { return v.Node }),
		text("pod", table.Never, func(v *volume) string { return v.Pod }),
		count("pods", table.Never, func(v *volume) int { return v.pods }),
		text("reason", table.Never, func(v *volume) string { return v.Reason }),
	}
}
