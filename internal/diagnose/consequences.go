package diagnose

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// consequences counts the writes that went otherwise after a member's fault.
func (d *diagnosis) consequences(m *incident.Member) string {
	// Where the fault's own entry is not known, its write cannot be told from the later ones.
	if m.Blame.Entry.Index == 0 && m.Blame.Kind != logcheck.Unexplained {
		return ""
	}
	later := func(loss incident.Loss) (count int) {
		for _, write := range loss.Writes {
			if write.Index != m.Blame.Entry.Index && write.Index <= m.Applied() {
				count++
			}
		}
		return count
	}
	var parts []string
	if missed := later(d.Departures[m].Missed); missed > 0 {
		count := prose.Count(missed, "later write")
		if int64(missed) < m.Blame.Count-1 && m.Blame.Kind == logcheck.Skipped {
			count = "At least " + count // the peers that show them stop earlier
		}
		parts = append(parts, fmt.Sprintf("%s that should have succeeded did not on %s.", count, m.Name))
	}
	if extra := later(d.Departures[m].Extra); extra > 0 {
		parts = append(parts, fmt.Sprintf("%s succeeded only on %s.", prose.Count(extra, "write"), m.Name))
	}
	return prose.Sentences(parts...)
}

// spread says which of the members that share a fault got it from a leader.
func (d *diagnosis) spread(sharing, makers []*incident.Member) string {
	var parts []string
	for _, m := range sharing {
		switch at := m.Blame.CopiedAt; {
		case at == 0:
		case slices.Contains(makers, m):
			parts = append(parts, fmt.Sprintf(
				"%s got this with a snapshot at entry %d, so the leader of that time had it too.", m.Name, at))
		default:
			parts = append(parts, fmt.Sprintf(
				"%s received the wrong data in a snapshot at entry %d, so it is no second witness.", m.Name, at))
		}
	}
	return prose.Sentences(parts...)
}

func (d *diagnosis) leaderWarning(wrong []*incident.Member) string {
	if leader := d.WithID(d.LastLeader()); leader != nil && slices.Contains(wrong, leader) && len(d.Members) > 1 {
		return leader.Name + " was the last elected leader: a member added now could copy its data."
	}
	return ""
}
