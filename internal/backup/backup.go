package backup

import (
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/clock"
	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
)

// Status is whether a backup can be trusted. JSON reports spell it like this.
type Status string

// The statuses.
const (
	Good    Status = "good"
	Bad     Status = "bad"
	Unknown Status = "unknown"
)

// Ground is what a Status rests on. JSON reports spell it like this.
type Ground string

// The grounds. Each says which fields of the Judgement it sets.
const (
	FitsLog      Ground = "fits-log"    // that of Other, up to Index
	IsPastOf     Ground = "past-of"     // Other, which is proved, has its keys at its revision
	Damaged      Ground = "damaged"     // see Faults
	Departs      Ground = "departs"     // from the log; see Faults
	Unread       Ground = "unread"      // see Problem
	Disagrees    Ground = "disagrees"   // with Other, At some place, and no log shows which is wrong
	BeforeLogs   Ground = "before-logs" // and no witness holds its revision
	AfterLogs    Ground = "after-logs"  // it goes on beyond Other and its log
	OtherLog     Ground = "other-log"   // no witness is of its cluster, or a restore lies between them
	NotVouched   Ground = "not-vouched" // the log is there, and proves too little
	HasNoWitness Ground = "no-witness"  // none was given
)

// Status is the one that the ground gives. A file that cannot be read is bad only if it is broken.
func (j *Judgement) Status() Status {
	switch j.Ground {
	case FitsLog, IsPastOf:
		return Good
	case Damaged, Departs:
		return Bad
	default:
		return Unknown
	}
}

// Judgement is why a backup has its status.
type Judgement struct {
	Ground Ground
	// Other is the name of a witness or of another backup.
	Other   string
	Index   uint64
	At      proof.Location
	Faults  []diagnose.Finding
	Problem *evidence.Problem
	// isFirm is set if a fault from before the log's first entry would have shown too.
	isFirm bool
}

// Backup is what is kept of one.
type Backup struct {
	Name, Path string
	Size       int64
	Judgement
	// Cluster is nil if the db shows no members.
	Cluster *Cluster
	// Revision is 0 if it is not known, and so are the facts that follow it.
	Revision    int64
	Index, Term uint64
	// Keys counts the live ones, or is -1. Lasting counts those of them that are no churn.
	Keys, Lasting int
	// When dates its revision. Named is the time in its name and Modified that of its file; either may be zero.
	When            clock.Bounds
	Named, Modified time.Time
	Deltas          int
	HasChecksum     bool
	// Key is the one that was asked for. It is nil if none was, or if it is not known.
	Key *KeyState
	// Succession is how it follows the backup before it; nil for a first one.
	Succession *Succession

	files       *evidence.Files
	memberIDs   []uint64
	peerNames   []string
	namespaces  []string
	isJudged    bool
	successions map[*Backup]*Succession
}

// KeyState is one key in one backup.
type KeyState struct {
	IsLive bool
	// Revision is that of its last change, a deletion too; 0 if no record of it is left.
	Revision int64
	value    keyspace.Fingerprint
}

// IsSame reports whether two backups have the same value for the key, or both lack it.
func (k *KeyState) IsSame(other *KeyState) bool {
	return k.IsLive == other.IsLive && k.value == other.value
}

// Cluster is the backups whose dbs have members in common.
type Cluster struct {
	// Number counts from 1, in the order of the backups.
	Number int
	// ID is 0 unless a witness shows it. Members are the names in its newest backup.
	ID      uint64
	Members []string
}

// Survey is all backups, oldest first.
type Survey struct {
	Backups []*Backup
	Order   Order
	// Witnesses holds the members that have a log, analysed without the backups.
	Witnesses *incident.Incident
	// Problems are those of the evidence that concern no backup.
	Problems []evidence.Problem
	// Choices has one item for each history, of which there are several if unrelated clusters are mixed.
	Choices []*Choice
}

// LastGood returns the newest good backup, or nil.
func (s *Survey) LastGood() *Backup {
	return newest(s.Backups, func(b *Backup) bool { return b.Status() == Good })
}

func newest(backups []*Backup, matches func(*Backup) bool) *Backup {
	for i := len(backups) - 1; i >= 0; i-- {
		if matches(backups[i]) {
			return backups[i]
		}
	}
	return nil
}

// IsSound reports whether it was read, and nothing is shown to be wrong with it.
func (b *Backup) IsSound() bool { return b.Status() != Bad && b.Revision != 0 }

// Verdict sums up as for members: consistent means that none is bad, and the newest of each history is good.
func (s *Survey) Verdict() diagnose.Verdict {
	has := func(ground Ground) bool {
		return newest(s.Backups, func(b *Backup) bool { return b.Ground == ground }) != nil
	}
	isInDoubt := has(Disagrees) || has(Unread) || len(s.Choices) == 0
	for _, choice := range s.Choices {
		isInDoubt = isInDoubt || choice.Backup == nil || choice.Backup.Status() != Good || choice.NewerSound > 0
	}
	switch {
	case has(Departs):
		return diagnose.Diverged
	case has(Damaged):
		return diagnose.Damaged
	case isInDoubt:
		return diagnose.Inconclusive
	}
	return diagnose.Consistent
}
