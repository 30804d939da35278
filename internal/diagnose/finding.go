// Package diagnose turns the facts of an analysis into findings and a verdict. It reads no file.
//
// A finding's Message and Proof state only what the evidence shows; a guess goes in Inferred. One
// fault is one finding, and what follows from it is counted in Consequences.
package diagnose

import (
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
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
			SnapCorrupt, SnapMissing, SnapshotChecksum, CompactionErasedPut,
		},
		{Error, Inconclusive}: {FileUnreadable, ArchiveIncomplete},
		{Warning, Consistent}: {AuthMismatch, AlarmMismatch, MembershipMismatch, DuplicateMember, LeaseOrphaned, RequestUnknown},
		{Info, Consistent}:    {ForcedCluster, MemberLagging, WALTornTail, CompactionUnfinished, AlarmActive, V2Data},
	} {
		for _, code := range group {
			codes[code] = weight
		}
	}
	return codes
}()

// Finding is one fault or remark.
type Finding struct {
	Code         Code      `json:"code"`
	Severity     Severity  `json:"severity"`
	Members      []string  `json:"members"`
	Message      string    `json:"message"`
	Proof        string    `json:"proof,omitempty"`
	Inferred     string    `json:"inferred,omitempty"`
	Consequences string    `json:"consequences,omitempty"`
	KnownBug     *KnownBug `json:"known_bug"`
	Next         string    `json:"next,omitempty"`
	Witnesses    []Witness `json:"witnesses"`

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

// KnownBug is an etcd bug that the evidence fits. No file records the patch release that wrote it.
type KnownBug struct {
	Issue   string `json:"issue"`
	Summary string `json:"summary"`
	FixedIn string `json:"fixed_in"`
}

var (
	authReplayBug    = &KnownBug{"etcd-io/etcd#11651", "a restart applies auth changes again", "3.3.21 and 3.4.8"}
	expiryRefusedBug = &KnownBug{"etcd-io/etcd#11689", "3.3 refuses the lease expiries of a 3.2 leader", "3.2.31"}
	indexFirstBug    = &KnownBug{"etcd-io/etcd#13766", "the applied index is saved before the write", "3.5.3"}
	defragBug        = &KnownBug{"etcd-io/etcd#14685", "defragmentation saves data without the applied index", "3.5.6"}
	permissionBug    = &KnownBug{"etcd-io/etcd#14571", "permissions are forgotten after receiving a snapshot", "3.4.22 and 3.5.6"}
	txnRangeBug      = &KnownBug{"etcd-io/etcd#18667", "only the member that was called checks a transaction's reads", "3.7.0"}
	regressionBug    = &KnownBug{"etcd-io/etcd#17780", "a crash during compaction moves the revision back", "3.4.32 and 3.5.14"}
	promotionBug     = &KnownBug{"etcd-io/etcd#19557", "a learner's promotion does not reach the db", "3.5.20; 3.5.24 also repairs it"}
	ghostMemberBug   = &KnownBug{"etcd-io/etcd#13196", "removed members stay in the db", "3.5.1 and 3.5.26"}
	forcedCutBug     = &KnownBug{"etcd-io/etcd#20339", "--force-new-cluster drops entries that were applied", "3.5.22 and 3.6.1"}
)

// entryWitness points at an entry in the member's log; it returns nothing if the log lacks it.
func (d *diagnosis) entryWitness(m *member.Member, index uint64) []Witness {
	if m.Log == nil || m.Log.Find(index) == nil {
		return nil
	}
	witness := Witness{Member: m.Name, RaftIndex: &index}
	if entry := m.Log.Find(index); !m.FromDigest {
		witness.File, witness.Offset = new(d.policy.File(m.Segments[entry.Segment].Name)), &entry.Offset
	}
	return []Witness{witness}
}

// recordWitness points at a revision in the member's db, or at the db if revision is 0.
func (d *diagnosis) recordWitness(m *member.Member, revision int64) Witness {
	return Witness{Member: m.Name, File: new(d.policy.File(m.DB.File)), Revision: prose.Known(revision), Offset: prose.Known(m.DB.OffsetOf(revision))}
}
