package render

import (
	"fmt"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

// Inspection prints one block per member.
func (p *Text) Inspection(doc *report.Inspection) {
	for i, m := range doc.Members {
		if i > 0 {
			p.blank()
		}
		p.line(fmt.Sprintf("== %s (%s) ==", m.Name, m.Source))
		p.facts(m)
		p.inspectedTables(m)
	}
	p.blank()
	p.next()
}

func (p *Text) facts(m report.Inspected) {
	if m.MemberID != nil {
		role := "voter"
		if m.IsLearner != nil && *m.IsLearner {
			role = "learner"
		}
		p.row("Member", fmt.Sprintf("%s, named %s, a %s in cluster %s",
			*m.MemberID, shown(m.EtcdName), role, shown(m.ClusterID)))
	}
	patch := "no file records the patch release"
	if m.EtcdVersion != nil {
		patch = "its log shows etcd " + *m.EtcdVersion
	}
	p.row("Versions", fmt.Sprintf("cluster %s, storage %s (%s)", shown(m.ClusterVersion), shown(m.StorageVersion), patch))
	p.row("Data as of", timeText(m.When()))
	p.row("Raft", fmt.Sprintf("applied %s, commit %s, term %s",
		shown(m.ConsistentIndex), shown(m.CommitIndex), shown(m.Term)))
	p.row("Damage", m.DamageList...)
	if m.DBSize == nil {
		return
	}
	compaction := "compacted at " + shown(m.CompactRevision)
	if m.ScheduledCompaction != nil && *m.ScheduledCompaction > *m.CompactRevision {
		compaction += fmt.Sprintf(" (%d is unfinished)", *m.ScheduledCompaction)
	}
	p.row("Keys", fmt.Sprintf("%s live at revision %s, %s", shown(m.LiveKeys), shown(m.Revision), compaction))
	if m.HashKV != nil && m.SnapshotHash != nil {
		p.row("Hashes", fmt.Sprintf("hashkv %d at revision %d; snapshot status %x",
			*m.HashKV, *m.HashKVRevision, *m.SnapshotHash))
	}
	p.row("Size", fmt.Sprintf("%s, of which %s in use; pages of %s bytes",
		sizeText(m.DBSize), sizeText(m.DBInUse), shown(m.PageSize)))
	if m.Auth != nil {
		text := authText(m)
		if len(m.Auth.Users)+len(m.Auth.Roles) > 0 {
			text += "; users: " + orNone(m.Auth.Users) + "; roles: " + orNone(m.Auth.Roles)
		}
		p.row("Auth", text)
		var alarms []string
		for _, alarm := range m.Alarms {
			alarms = append(alarms, alarm.Type+" for "+alarm.MemberID)
		}
		p.row("Alarms", orNone(alarms))
		p.row("Leases", shown(m.LeaseCount))
	}
	p.row("Db matches log", walCheckText(m.Member))
	p.row("Leftover files", strings.Join(m.Leftovers, " "))
}

func (p *Text) inspectedTables(m report.Inspected) {
	peers, stores := [][]string{{"peer", "role", "name", "peer URLs"}}, [][]string{{"membership in", "members"}}
	leases, files := [][]string{{"lease", "TTL", "keys"}}, [][]string{{"file", "size", "entries"}}
	usage := [][]string{{"prefix", "live keys", "records", "size"}}
	hot := [][]string{{"most rewritten", "records", "size"}}
	for _, peer := range m.Peers {
		role := map[bool]string{true: "learner", false: "voter"}[peer.IsLearner]
		peers = append(peers, []string{peer.ID, role, peer.Name, orNone(peer.PeerURLs)})
	}
	for _, store := range m.Membership {
		text := "voters " + orNone(store.Voters)
		if len(store.Learners) > 0 {
			text += "; learners " + orNone(store.Learners)
		}
		stores = append(stores, []string{store.Store, text})
	}
	if len(m.RemovedMembers) > 0 {
		stores = append(stores, []string{"db members_removed", strings.Join(m.RemovedMembers, " ")})
	}
	for _, lease := range m.Leases {
		leases = append(leases, []string{lease.ID, fmt.Sprint(lease.TTL), fmt.Sprint(lease.Keys)})
	}
	for _, file := range m.Files {
		files = append(files, []string{file.Name, sizeText(file.Size), indexesText(file)})
	}
	for _, row := range m.Usage {
		if row.Prefix == "" {
			row.Prefix = "(no prefix)"
		}
		usage = append(usage,
			[]string{row.Prefix, fmt.Sprint(row.LiveKeys), fmt.Sprint(row.Records), prose.Size(row.Bytes)})
	}
	for _, key := range m.Rewritten {
		hot = append(hot, []string{key.Text(), fmt.Sprint(key.Records), prose.Size(key.Bytes)})
	}
	for _, table := range [][][]string{peers, stores, files, leases, usage, hot} {
		if len(table) > 1 {
			p.blank()
			p.table("  ", table)
		}
	}
}
