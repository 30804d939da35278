package diagnose

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

func (d *diagnosis) logDamage(m *incident.Member, code Code, kind wal.DamageKind) {
	f := Finding{Code: code, Headline: "the WAL of " + m.Name + " is corrupt", Next: rebuildStep}
	if kind == wal.Gap {
		f.Headline = "part of the WAL of " + m.Name + " is missing"
	}
	var reasons, lost []string
	for _, damage := range m.Log.Damage {
		if damage.Kind != kind {
			continue
		}
		reasons = append(reasons, damage.Reason)
		if len(f.Witnesses) < mostWitnesses {
			f.Witnesses = append(f.Witnesses, d.damageWitness(m, damage))
		}
		if damage.Before == 0 {
			lost = append(lost, fmt.Sprintf("whatever followed entry %d", damage.After))
		} else if damage.After == 0 && damage.Before > 1 {
			lost = append(lost, fmt.Sprintf("what came before entry %d", damage.Before))
		} else if damage.Before > damage.After+1 {
			lost = append(lost, prose.Span("entry", damage.After+1, damage.Before-1)+d.entryHolders(m, damage))
		}
	}
	if len(reasons) == 0 {
		return
	}
	f.Message = fmt.Sprintf("In the WAL of %s, %s.", m.Name, prose.Some(reasons, len(reasons)))
	f.Consequences = "No entry is lost."
	if lost = slices.Compact(lost); len(lost) > 0 {
		f.Consequences = "Unreadable: " + prose.Some(lost, len(lost)) + "."
	}
	d.add(f, m)
}

func (d *diagnosis) damageWitness(m *incident.Member, damage wal.Damage) Witness {
	return Witness{
		Member: m.Name, File: new(d.policy.File(m.Segments[damage.Segment].Name)),
		Offset: &damage.Offset, RaftIndex: new(damage.After + 1),
	}
}

func (d *diagnosis) entryHolders(m *incident.Member, damage wal.Damage) string {
	holders := d.Where(func(peer *incident.Member) bool {
		pair := d.Pair(m, peer)
		return pair != nil && pair.Logs.Joined &&
			peer.Log.Count(damage.After, damage.Before-1) == damage.Before-1-damage.After
	})
	if len(holders) == 0 {
		return ""
	}
	return " (held by " + names(holders) + ")"
}
