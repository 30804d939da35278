package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
)

// statements collects sentences about members, and says each only once for all that it concerns.
type statements struct {
	order    []string
	concerns map[string][]string
}

const whoPlaceholder = "\x00"

func (s *statements) add(sentence string, names ...string) {
	if s.concerns == nil {
		s.concerns = map[string][]string{}
	}
	if _, known := s.concerns[sentence]; !known {
		s.order, s.concerns[sentence] = append(s.order, sentence), nil
	}
	for _, name := range names {
		if !slices.Contains(s.concerns[sentence], name) {
			s.concerns[sentence] = append(s.concerns[sentence], name)
		}
	}
}

func (s *statements) sentences() []string {
	sentences := []string{}
	for _, sentence := range s.order {
		sentences = append(sentences, strings.ReplaceAll(sentence, whoPlaceholder, prose.Names(s.concerns[sentence])))
	}
	return sentences
}

func (v *view) coverage(rows []Member) (checked, notChecked []string) {
	var done, left statements
	v.pairCoverage(&done, &left)
	for i, m := range v.Members {
		check := rows[i].WALCheck
		reach := check.Coverage
		if check.WithPeers != nil {
			if reach = check.WithPeers.Coverage; reach.FirstIndex != nil {
				done.add(fmt.Sprintf("The db of %s against %s, with the help of %s.", whoPlaceholder,
					prose.Span("entry", *reach.FirstIndex, *reach.LastIndex), prose.And(check.WithPeers.Peers)), m.Name)
			}
		}
		for _, part := range reach.NotChecked {
			left.add("Db against log on "+whoPlaceholder+": "+part+".", m.Name)
		}
		if reach.AssumedOutcomes > 0 {
			left.add(fmt.Sprintf("On %s, %s taken to have had no effect, as state that no log shows allows.",
				whoPlaceholder, prose.Count(reach.AssumedOutcomes, "write")+
					prose.Pick(reach.AssumedOutcomes, " was", " were")), m.Name)
		}
		if reach.UnprovedOutcomes > 0 && m.Blame == nil {
			left.add(fmt.Sprintf("On %s, several outcomes fit %s. A backup or a peer's log from before them "+
				"would show which.", whoPlaceholder, prose.Count(reach.UnprovedOutcomes, "entry")), m.Name)
		}
		if reach.CompactedKeysChecked > 0 {
			done.add("On "+whoPlaceholder+", by a replay, the compacted keys that the log wrote.", m.Name)
		}
		if m.DB != nil && !m.HasValues() {
			left.add("Values and log payloads of "+whoPlaceholder+
				": a digest holds none, so no peer's log was replayed against it.", m.Name)
		}
	}
	return done.sentences(), left.sentences()
}

func (v *view) pairCoverage(done, left *statements) {
	isSeries := len(v.Series()) > 3
	for _, pair := range v.Pairs {
		keys, both := pair.Keys, []string{pair.A.Name, pair.B.Name}
		switch {
		case isSeries && keys != nil && (pair.A.IsBackup() || pair.B.IsBackup()):
			done.add("Each backup against those near it and any members, in the records that compaction has left to both.")
		case pair.Relation == crosscheck.Unrelated || keys == nil:
		case pair.Split != nil:
			done.add("The records of "+whoPlaceholder+", up to where they part.", both...)
		case keys.HasWindow() && keys.From <= 1:
			done.add(fmt.Sprintf("Every record up to revision %d, between %s.", keys.To, whoPlaceholder), both...)
		case keys.HasWindow():
			done.add(fmt.Sprintf("The keys at revision %d and every record up to %d, between %s.",
				keys.From, keys.To, whoPlaceholder), both...)
		case pair.Link == crosscheck.ByComparison:
			done.add("A replay of the log that leads to each of "+whoPlaceholder+".", both...)
		case keys.Equal > 0:
			if pair.A.DB.History.Head > pair.B.DB.History.Head {
				slices.Reverse(both)
			}
			survivors := prose.Count(keys.Equal, "record")
			done.add(fmt.Sprintf("The %s of %s that compaction has left on %s.",
				survivors, both[0], whoPlaceholder), both[1])
		default:
			left.add("Db against db for "+whoPlaceholder+": compaction left no record in common.", both...)
		}
	}
	v.controlCoverage(done, left)
}

func (v *view) controlCoverage(done, left *statements) {
	having := func(matches func(*crosscheck.Pair) bool) []*incident.Member {
		return v.Where(func(m *incident.Member) bool {
			return len(v.PeersWhere(m, func(_ *incident.Member, p *crosscheck.Pair) bool { return matches(p) })) > 0
		})
	}
	if logs := having(func(p *crosscheck.Pair) bool { return p.Logs.Shared > 0 }); len(logs) > 0 {
		done.add("The committed entries that the logs of "+whoPlaceholder+" share.", crosscheck.Names(logs)...)
	}
	compared := having(func(p *crosscheck.Pair) bool { return p.Control.LeasesCompared })
	if len(compared) > 0 {
		done.add("Leases, auth and alarms between "+whoPlaceholder+".", crosscheck.Names(compared)...)
	}
	for _, m := range having(func(p *crosscheck.Pair) bool {
		return p.Keys != nil && p.Relation != crosscheck.Unrelated && p.Relation != crosscheck.Forked
	}) {
		if !slices.Contains(compared, m) {
			left.add("Leases, auth and alarms of "+whoPlaceholder+" against a peer's: no log brings them to one index.",
				m.Name)
		}
	}
}
