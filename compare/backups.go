package compare

import (
	"context"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/backup"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

// BackupsResult is the core of the JSON report of `etcd-forensics backups`.
type BackupsResult struct {
	// Verdict is Consistent if no backup is bad and the newest is good.
	Verdict Verdict `json:"verdict"`
	// Summary says which backup to restore, and what that loses.
	Summary string `json:"summary"`
	// Backups are oldest first.
	Backups []Backup `json:"backups"`
	// LastGood is the name of the newest good one, or "".
	LastGood string `json:"last_good"`
}

// Backup is one saved snapshot, bare db or Gardener chain. What is not known is zero.
type Backup struct {
	Name string `json:"name"`
	File string `json:"file"`
	// Status is good if a log proves it, bad if it is damaged or departs from a log, and otherwise unknown.
	Status   string `json:"status"`
	Reason   string `json:"reason"`
	Revision int64  `json:"revision"`
	// EstimatedTime is when Revision was written, or a time before that.
	EstimatedTime time.Time `json:"estimated_time"`
}

// Backups judges the backups among members, which are given as to [Members]. Those that have a log are the
// witnesses. A broken backup is a bad one; an error means that the analysis could not be done.
func Backups(ctx context.Context, members []string, options Options) (*BackupsResult, error) {
	set, analysis, err := open(ctx, members, options, true)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	survey, err := backup.Take(ctx, set, backup.Options{Analysis: analysis})
	if err != nil {
		return nil, err
	}
	return backupsResultOf(report.NewBackups(survey, nil, report.Options{Policy: analysis.Policy})), nil
}
