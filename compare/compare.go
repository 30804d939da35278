// Package compare runs the analyses behind `etcd-forensics compare` and `etcd-forensics backups` from Go.
//
// It holds db against db, log against log, and each db against its log. It never changes the
// evidence and never uses the network. The result holds key names and no values.
//
// Calls are safe for concurrent use, end soon after their context does, and leave no goroutine or file behind.
package compare

import (
	"cmp"
	"context"
	"errors"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/load"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// Verdict is the answer for the evidence as a whole.
type Verdict string

// The verdicts. The first that applies is given.
const (
	Unrelated    Verdict = "unrelated"    // members of different clusters that share no history
	Diverged     Verdict = "diverged"     // members disagree, or a db departs from its log
	Damaged      Verdict = "damaged"      // files are broken, missing or do not belong together
	Inconclusive Verdict = "inconclusive" // too little evidence to vouch for anything
	Consistent   Verdict = "consistent"   // one history, within the stated coverage
)

// Options adjust Members and Backups. The zero value is ready for use.
type Options struct {
	// Limit is the most keys to list; 0 lists all.
	Limit int
	// TempDir is where archives are unpacked; empty for the system's temporary folder.
	TempDir string
	// KeyFile is the file with the digests' key. It is needed to compare a digest with a full member.
	KeyFile string
	// Limits bound what is read.
	Limits Limits
}

// Limits are sizes in bytes, beyond which a call fails. Each that is 0 has the command's default.
type Limits struct {
	DB     int64 // of one db
	WAL    int64 // of one member's WAL
	Entry  int64 // of one entry in it
	Unpack int64 // of all that is unpacked from archives
}

// Result is the core of the command's JSON report, so a stored report can be unmarshalled into it.
type Result struct {
	Verdict Verdict `json:"verdict"`
	Summary string  `json:"summary"`
	// FirstDivergence is nil if no revision differs.
	FirstDivergence *Divergence `json:"first_divergence"`
	// Suspects are the members that the evidence proves wrong or damaged.
	Suspects   []string  `json:"suspects"`
	Keys       Keys      `json:"keys"`
	Findings   []Finding `json:"findings"`
	NotChecked []string  `json:"not_checked"`
	// Members are in the order in which they were given.
	Members []Member `json:"members"`
}

// Member is one member or backup. A number that is not known is 0, and an ID "".
type Member struct {
	Name            string   `json:"name"`
	MemberID        string   `json:"member_id"`
	ClusterID       string   `json:"cluster_id"`
	Revision        int64    `json:"revision"`
	CompactRevision int64    `json:"compact_revision"`
	ConsistentIndex uint64   `json:"consistent_index"`
	WALCheck        WALCheck `json:"wal_check"`
}

// WALCheck is whether a db is what the member's own log dictates.
type WALCheck struct {
	// Result is match, partial, mismatch or unavailable.
	Result string `json:"result"`
	// FirstIndex and LastIndex are the entries that were checked, or 0 if none were.
	FirstIndex uint64 `json:"first_index"`
	LastIndex  uint64 `json:"last_index"`
}

// Divergence is where the histories first part.
type Divergence struct {
	Revision int64 `json:"revision"`
	// Exact is false if Revision means "at or before".
	Exact bool `json:"exact"`
	// RaftIndex is the entry that was first handled differently, or 0 if unknown.
	RaftIndex uint64 `json:"raft_index"`
}

// Keys is the live keys that differ, with the members brought to one raft index.
type Keys struct {
	Total       int          `json:"total"`
	Differences []Difference `json:"differences"`
}

// Difference is a key that is missing somewhere or has other value bytes.
type Difference struct {
	// Key is in Go's quoted form if it is not UTF-8.
	Key          string   `json:"key"`
	MissingOn    []string `json:"missing_on"`
	ValuesDiffer bool     `json:"values_differ"`
}

// Finding is one fault or remark. docs/findings.md lists the codes.
type Finding struct {
	Code     string   `json:"code"`
	Severity string   `json:"severity"` // error, warning or info
	Members  []string `json:"members"`
	Message  string   `json:"message"`
	// Proof says what shows it, where the message does not. It holds no guess.
	Proof     string    `json:"proof"`
	Witnesses []Witness `json:"witnesses"`
}

// Witness is a place in the evidence that shows a finding. What does not apply is 0 or "".
type Witness struct {
	Member    string `json:"member"`
	File      string `json:"file"`
	Offset    int64  `json:"offset"`
	Revision  int64  `json:"revision"`
	RaftIndex uint64 `json:"raft_index"`
}

// Members compares members that are given as on the command line: [NAME=]PATH[,PATH].
// Broken files are findings; an error means that the analysis could not be done.
func Members(ctx context.Context, members []string, options Options) (*Result, error) {
	set, analysis, err := open(ctx, members, options, false)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	policy := analysis.Policy
	analysis.Departures = true
	in, err := incident.Analyze(ctx, set, analysis)
	if err != nil {
		return nil, err
	}
	keys, err := query.OverviewOf(ctx, in)
	if err != nil {
		return nil, err
	}
	shown := report.Options{Policy: policy, Limit: max(options.Limit, 0)}
	return resultOf(report.NewComparison(in, diagnose.Diagnose(in, policy), keys, shown)), nil
}

func open(ctx context.Context, members []string, options Options, asBackups bool) (*evidence.Set, incident.Options, error) {
	given, defaults := options.Limits, evidence.DefaultLimits
	limits := evidence.Limits{
		DB: cmp.Or(given.DB, defaults.DB), WAL: cmp.Or(given.WAL, defaults.WAL),
		Entry: cmp.Or(given.Entry, defaults.Entry), Unpack: cmp.Or(given.Unpack, defaults.Unpack),
	}
	analysis := incident.Options{Policy: &redact.Policy{}, Load: load.Options{MaxEntry: limits.Entry}}
	if len(members) == 0 {
		return nil, analysis, errors.New("no member was given")
	}
	if options.KeyFile != "" {
		var err error
		if analysis.Policy.Secret, err = redact.ReadSecret(options.KeyFile); err != nil {
			return nil, analysis, err
		}
	}
	set, err := evidence.Open(ctx, members, evidence.Options{Limits: limits, TempDir: options.TempDir, AsBackups: asBackups})
	return set, analysis, err
}
