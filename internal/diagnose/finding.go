package diagnose

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
)

// Severity is how much a finding matters.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Info    Severity = "info"
)

// Rank orders severities, with Error highest. It is 0 for a word that is none.
func (s Severity) Rank() int { return map[Severity]int{Info: 1, Warning: 2, Error: 3}[s] }

// Verdict is the answer for the evidence as a whole.
type Verdict string

// The verdicts.
const (
	Unrelated    Verdict = "unrelated"
	Diverged     Verdict = "diverged"
	Damaged      Verdict = "damaged"
	Inconclusive Verdict = "inconclusive"
	Consistent   Verdict = "consistent"
)

// precedence lists the verdicts so that the first that applies wins.
var precedence = []Verdict{Unrelated, Diverged, Damaged, Inconclusive, Consistent}

// Verdicts returns them all.
func Verdicts() []Verdict { return slices.Clone(precedence) }

// Code names a kind of finding. Scripts rely on the spelling.
type Code string

// The codes; docs/findings.md explains each.
const (
	EntrySkipped         Code = "entry-skipped"
	EntryAppliedTwice    Code = "entry-applied-twice"
	RecordAltered        Code = "record-altered"
	RevisionRegressed    Code = "revision-regressed"
	TxnRangeSplit        Code = "txn-range-split"
	BaseMismatch         Code = "base-mismatch"
	LogConflict          Code = "log-conflict"
	HistoryMismatch      Code = "history-mismatch"
	WriteUnexplained     Code = "write-unexplained"
	LeaseMismatch        Code = "lease-mismatch"
	ClusterMismatch      Code = "cluster-mismatch"
	WALDBUnrelated       Code = "wal-db-unrelated"
	DBBehindSnapshot     Code = "db-behind-snapshot"
	DBAheadOfWAL         Code = "db-ahead-of-wal"
	DBMissing            Code = "db-missing"
	WALMissing           Code = "wal-missing"
	DBCorrupt            Code = "db-corrupt"
	WALCorrupt           Code = "wal-corrupt"
	WALGap               Code = "wal-gap"
	SnapCorrupt          Code = "snap-corrupt"
	SnapMissing          Code = "snap-missing"
	SnapshotChecksum     Code = "snapshot-checksum"
	DeltaCorrupt         Code = "delta-corrupt"
	DeltaMissing         Code = "delta-missing"
	DeltaConflict        Code = "delta-conflict"
	DeltasApplied        Code = "deltas-applied"
	FileSkipped          Code = "file-skipped"
	FileUnreadable       Code = "file-unreadable"
	ArchiveIncomplete    Code = "archive-incomplete"
	AuthMismatch         Code = "auth-mismatch"
	AlarmMismatch        Code = "alarm-mismatch"
	MembershipMismatch   Code = "membership-mismatch"
	DuplicateMember      Code = "duplicate-member"
	LeaseOrphaned        Code = "lease-orphaned"
	CompactionErasedPut  Code = "compaction-erased-put"
	RequestUnknown       Code = "request-unknown"
	ForcedCluster        Code = "forced-new-cluster"
	MemberLagging        Code = "member-lagging"
	WALTornTail          Code = "wal-torn-tail"
	CompactionUnfinished Code = "compaction-unfinished"
	AlarmActive          Code = "alarm-active"
	V2Data               Code = "v2-data"
	MemberRemoved        Code = "member-removed"
	MemberWiped          Code = "member-wiped"
	MemberUnstarted      Code = "member-unstarted"
	ClockSkew            Code = "clock-skew"
	StartFails           Code = "start-fails"
)

// Weight is a code's severity, and the verdict that it leads to.
type Weight struct {
	Severity Severity
	Verdict  Verdict
}

// Codes holds every code.
var Codes = func() map[Code]Weight {
	codes := map[Code]Weight{}
	for weight, group := range map[Weight][]Code{
		{Error, Unrelated}: {ClusterMismatch},
		{Error, Diverged}: {
			EntrySkipped, EntryAppliedTwice, RecordAltered, RevisionRegressed, TxnRangeSplit, BaseMismatch,
			LogConflict, HistoryMismatch, WriteUnexplained, LeaseMismatch,
		},
		{Error, Damaged}: {
			WALDBUnrelated, DBBehindSnapshot, DBAheadOfWAL, DBMissing, WALMissing, DBCorrupt, WALCorrupt, WALGap,
			SnapCorrupt, SnapMissing, SnapshotChecksum, CompactionErasedPut, DeltaCorrupt, DeltaMissing, DeltaConflict,
		},
		{Error, Inconclusive}:   {FileUnreadable, ArchiveIncomplete},
		{Warning, Inconclusive}: {FileSkipped},
		{Warning, Consistent}: {
			AuthMismatch, AlarmMismatch, MembershipMismatch, DuplicateMember, LeaseOrphaned, RequestUnknown,
			MemberWiped, MemberUnstarted, StartFails,
		},
		{Info, Consistent}: {
			ForcedCluster, MemberLagging, WALTornTail, CompactionUnfinished, AlarmActive, V2Data, MemberRemoved, ClockSkew,
			DeltasApplied,
		},
	} {
		for _, code := range group {
			codes[code] = weight
		}
	}
	return codes
}()

// Finding is one fault or remark.
type Finding struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Members  []string `json:"members"`
	Message  string   `json:"message"`
	// Basis says how much is proved of where the fault or split lies; empty for a finding without a place.
	Basis proof.Basis `json:"basis,omitempty"`
	Proof string      `json:"proof,omitempty"`
	// Contradiction is a few facts that cannot all hold on a sound member, to be checked with wal and get.
	Contradiction []string  `json:"contradiction,omitempty"`
	Inferred      string    `json:"inferred,omitempty"`
	Consequences  string    `json:"consequences,omitempty"`
	KnownBug      *KnownBug `json:"known_bug"`
	// RuledOut is a bug that the evidence fits, and that the release in the member's log does not have.
	RuledOut  *KnownBug `json:"ruled_out_bug,omitempty"`
	Next      string    `json:"next,omitempty"`
	Witnesses []Witness `json:"witnesses"`

	// Headline is a few words for the report's first line.
	Headline string `json:"-"`
}

// Witness is a place in the evidence that shows a finding.
type Witness struct {
	Member    string  `json:"member"`
	File      *string `json:"file"`
	Offset    *int64  `json:"offset"`
	Revision  *int64  `json:"revision"`
	RaftIndex *uint64 `json:"raft_index"`
}

// entryWitness points at an entry in the member's log; it returns nothing if the log lacks it.
func (d *diagnosis) entryWitness(m *incident.Member, index uint64) []Witness {
	if m.Log == nil || m.Log.Find(index) == nil {
		return nil
	}
	witness := Witness{Member: m.Name, RaftIndex: &index}
	if m.HasPayloads() {
		entry := m.Log.Find(index)
		witness.File, witness.Offset = new(d.policy.File(m.Segments[entry.Segment].Name)), &entry.Offset
	}
	return []Witness{witness}
}

// recordWitness points at a revision in the member's db, or at the db if revision is 0.
func (d *diagnosis) recordWitness(m *incident.Member, revision int64) Witness {
	file, offset := d.policy.File(m.DB.File), m.DB.OffsetOf(revision)
	return Witness{Member: m.Name, File: &file, Revision: prose.Known(revision), Offset: prose.Known(offset)}
}
