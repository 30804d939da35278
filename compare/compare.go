// Package compare runs the analysis behind `etcd-forensics compare` from Go.
//
// It holds db against db, log against log, and each db against its log. It never changes the
// evidence and never uses the network. The result holds key names and no values.
package compare

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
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

// Options adjust Members. The zero value is ready for use.
type Options struct {
	// Limit is the most keys to list; 0 lists all.
	Limit int
	// TempDir is where archives are unpacked; empty for the system's temporary folder.
	TempDir string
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
}

// Members compares members that are given as on the command line: [NAME=]PATH[,PATH].
// Broken files are findings; an error means that the analysis could not be done.
func Members(ctx context.Context, members []string, options Options) (*Result, error) {
	if len(members) == 0 {
		return nil, errors.New("no member was given")
	}
	set, err := evidence.Open(ctx, members, evidence.Options{Limits: evidence.DefaultLimits, TempDir: options.TempDir})
	if err != nil {
		return nil, err
	}
	defer set.Close()
	builder := &report.Builder{Policy: &redact.Policy{}, Limit: max(options.Limit, 0), Ctx: ctx}
	load := crosscheck.Options{Policy: builder.Policy}
	load.MaxEntry = evidence.DefaultLimits.Entry
	if builder.Case, err = crosscheck.Load(ctx, set, load); err != nil {
		return nil, err
	}
	if err := builder.Compare(ctx); err != nil {
		return nil, err
	}
	comparison, err := builder.Comparison()
	if err != nil {
		return nil, err
	}
	// Going through the JSON form keeps this package and the command from ever disagreeing.
	encoded, err := json.Marshal(comparison)
	result := &Result{}
	return result, errors.Join(err, json.Unmarshal(encoded, result))
}
