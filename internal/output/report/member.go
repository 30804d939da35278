package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Member is the facts of one member. What is not known is nil.
type Member struct {
	Name           string  `json:"name"`
	Source         string  `json:"source"` // data-dir, db, snapshot, wal or digest
	MemberID       *string `json:"member_id"`
	ClusterID      *string `json:"cluster_id"`
	IsLearner      *bool   `json:"is_learner"`
	ClusterVersion *string `json:"cluster_version"`
	// EtcdVersion is the patch release of its last start in the logs that were given.
	EtcdVersion *string `json:"etcd_version"`
	Revision    *int64  `json:"revision"`
	// Estimate is the time of Revision.
	Estimate
	CompactRevision *int64  `json:"compact_revision"`
	ConsistentIndex *uint64 `json:"consistent_index"`
	CommitIndex     *uint64 `json:"commit_index"`
	Term            *uint64 `json:"term"`
	LiveKeys        *int    `json:"live_keys"`
	AuthRevision    *uint64 `json:"auth_revision"`
	// DB is sound, damaged, missing or absent (not given).
	DB            string            `json:"db"`
	LostRevisions []Revisions       `json:"lost_revisions"`
	WALCheck      WALCheck          `json:"wal_check"`
	Startup       *diagnose.Startup `json:"startup,omitempty"`
}

// Revisions is a range; Last is nil if it reaches to the end.
type Revisions struct {
	First int64  `json:"first"`
	Last  *int64 `json:"last"`
}

// The results of a WALCheck.
const (
	Match       = "match"
	Partial     = "partial"
	Mismatch    = "mismatch"
	Unavailable = "unavailable"
)

// WALCheck is whether a db is what the member's own log dictates.
type WALCheck struct {
	Result string `json:"result"`
	Coverage
	// AppliedEntries counts the entries of the member's own log that its db has applied.
	AppliedEntries uint64 `json:"applied_entries"`
	// WithPeers is what could be checked with other members' evidence, if that reached further.
	WithPeers *PeerCheck `json:"with_peers"`
}

// PeerCheck is a check that used other members' logs or dbs.
type PeerCheck struct {
	Peers []string `json:"peers"`
	Fits  bool     `json:"fits"`
	Coverage
}

// Coverage is how far a check reached.
type Coverage struct {
	FirstIndex    *uint64 `json:"first_index"`
	LastIndex     *uint64 `json:"last_index"`
	FirstRevision *int64  `json:"first_revision"`
	LastRevision  *int64  `json:"last_revision"`
	// FaultIndex is the entry at which the db first departs from the log.
	FaultIndex      *uint64 `json:"fault_index"`
	AssumedOutcomes int     `json:"assumed_outcomes"`
	// UnprovedOutcomes counts the checked entries of which several outcomes fit the db.
	UnprovedOutcomes uint64 `json:"unproved_outcomes"`
	// ReleaseBehaviours are the points on which etcd releases differ and the db was left to decide.
	ReleaseBehaviours    []string `json:"release_behaviours"`
	CompactedKeysChecked int      `json:"compacted_keys_checked"`
	NotChecked           []string `json:"not_checked"`
}

func (v *view) member(m *incident.Member) Member {
	row := Member{Name: m.Name, Source: sourceOf(m), DB: "absent", LostRevisions: []Revisions{}, WALCheck: walCheck(m)}
	if version := m.Version(); version != "" {
		row.ClusterVersion = new(redact.Printable(version))
	}
	if version := m.LoggedVersion(); version != "" {
		row.EtcdVersion = &version
	}
	row.Estimate = estimateOf(v.Clock.Head(m))
	if m.ID() != 0 {
		row.MemberID, row.ClusterID = new(prose.ID(m.ID())), new(prose.ID(m.Log.ClusterID))
		row.CommitIndex, row.Term = &m.Log.HardState.Commit, &m.Log.HardState.Term
		if self, listed := m.Peer(m.ID()); listed || len(m.Roster) > 0 {
			row.IsLearner = &self.IsLearner
		}
	}
	if m.LacksDB {
		row.DB = "missing"
	}
	if m.DB == nil {
		return row
	}
	row.DB = "sound"
	if len(m.DB.Damage) > 0 || m.DB.BadChecksum {
		row.DB = "damaged"
	}
	keys := m.DB.History
	for _, lost := range keys.Lost {
		span := Revisions{First: lost.First}
		if lost.Last != bolt.Unbounded {
			span.Last = &lost.Last
		}
		row.LostRevisions = append(row.LostRevisions, span)
	}
	if m.HasState() {
		row.CompactRevision, row.ConsistentIndex = &m.DB.State.FinishedCompaction, &m.DB.State.ConsistentIndex
		if m.HasDeltas() {
			row.ConsistentIndex = nil
		}
		row.AuthRevision = prose.Known(m.DB.State.Auth.Revision)
	}
	if m.HasHead() {
		row.Revision = &keys.Head
		if len(keys.Lost) == 0 {
			row.LiveKeys = new(keys.CountLive(keys.Head))
		}
	}
	return row
}

func sourceOf(m *incident.Member) string {
	switch {
	case m.Files.Digest != nil:
		return "digest"
	case m.Chain != nil && len(m.Files.Chain.Deltas) > 0:
		return "chain"
	case m.IsDataDir, m.LacksDB, m.DB != nil && m.Log != nil:
		return "data-dir"
	case m.DB == nil:
		return "wal"
	case m.DB.Saved:
		return "snapshot"
	}
	return "db"
}

func walCheck(m *incident.Member) WALCheck {
	check := WALCheck{Result: Unavailable, Coverage: coverageOf(m, m.Own), AppliedEntries: appliedEntries(m)}
	if m.WithPeers != nil {
		check.WithPeers = &PeerCheck{Peers: m.Peers, Fits: m.WithPeers.IsClean() && m.Blame == nil, Coverage: coverageOf(m, m.WithPeers)}
	}
	switch {
	case m.Own == nil:
	case !m.Own.IsClean() || m.Own.ErasedPuts > 0:
		check.Result = Mismatch
	case isBlamedWithinOwnLog(m):
		check.Result, check.FaultIndex = Mismatch, prose.Known(m.Blame.Entry.Index)
	case m.Own.HasKnownStart() && len(check.NotChecked) == 0:
		check.Result = Match
	default:
		check.Result = Partial
	}
	return check
}

// isBlamedWithinOwnLog reports whether peers have shown that m mishandled an entry that its own log holds.
func isBlamedWithinOwnLog(m *incident.Member) bool {
	return m.Blame != nil && !m.Blame.InBase && m.Log.Find(cmp.Or(m.Blame.Entry.Index, m.Blame.Among.First)) != nil
}

func coverageOf(m *incident.Member, result *logcheck.Result) Coverage {
	c := Coverage{ReleaseBehaviours: []string{}, NotChecked: []string{}}
	switch {
	case result == nil && !m.HasKeys():
		c.NotChecked = []string{"all of it, as there is no usable db"}
	case result == nil:
		c.NotChecked = []string{"all of it, as there is no usable log"}
	}
	if result == nil || result.Pairing != member.Paired {
		return c
	}
	c.AssumedOutcomes, c.CompactedKeysChecked = result.Assumed, result.KeysChecked
	for _, gap := range result.Gaps {
		c.NotChecked = append(c.NotChecked, diagnose.GapText(gap))
	}
	for _, variant := range result.Variants.Each() {
		c.ReleaseBehaviours = append(c.ReleaseBehaviours, variant.String())
	}
	if fault := result.First(); fault != nil {
		c.FaultIndex = prose.Known(fault.Entry.Index)
	}
	if keys := m.DB.History; len(keys.Lost) > 0 {
		c.NotChecked = append(c.NotChecked, diagnose.LostRevisions(keys)+", which cannot be read")
	}
	a := &result.Alignment
	if a.IsEmpty() {
		return c
	}
	first, last := a.FirstRevision(), a.Revision(a.End())
	if a.End() > a.Start() {
		c.FirstIndex, c.LastIndex = new(a.Start()+1), new(a.End())
	}
	if result.CheckedFrom != 0 && result.CheckedFrom <= a.Start() {
		c.FirstIndex, c.LastIndex = &result.CheckedFrom, new(a.End())
		c.UnprovedOutcomes = a.Start() + 1 - result.CheckedFrom
	}
	for _, run := range a.Unproved() {
		c.UnprovedOutcomes += run.Last + 1 - run.First
	}
	if last > first {
		c.FirstRevision, c.LastRevision = new(first+1), &last
	}
	if !result.HasKnownStart() && first > 1 {
		reason := whyNoStart(m, first)
		if result.CheckedFrom != 0 && result.CheckedFrom <= a.Start() {
			reason += ", or written by the log's first entries"
		}
		c.NotChecked = append(c.NotChecked, fmt.Sprintf("revisions up to %d (%s)", first, reason))
	}
	if a.End() < m.Applied() && len(result.Gaps) == 0 {
		reason := " (the log lacks them, or has a gap before them)"
		if len(m.DB.Damage) > 0 && m.Log != nil && m.Log.Covers(a.End(), m.Applied()) {
			reason = " (after the damage to the db)"
		}
		c.NotChecked = append(c.NotChecked, prose.Span("entry", a.End()+1, m.Applied())+reason)
	}
	c.NotChecked = slices.Compact(c.NotChecked)
	return c
}

func whyNoStart(m *incident.Member, first int64) string {
	switch {
	case m.RestoredAt() != 0:
		return "restored from a backup"
	case first == m.DB.History.Compacted && m.Log != nil && m.Log.First() == 1:
		return "compacted, and a replay of the log does not arrive at what is left of them"
	case first == m.DB.History.Compacted:
		return "compacted, and the log does not reach back to its start"
	case m.Log != nil && slices.ContainsFunc(m.Log.Snapshots, func(s wal.Snapshot) bool { return s.Received }):
		return "received in a snapshot"
	}
	return "written before the log starts"
}

// IsBackup reports whether it is a db by itself.
func (m *Member) IsBackup() bool {
	return slices.Contains([]string{"snapshot", "db", "chain"}, m.Source)
}
