package digest

import (
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// storeProof keeps what format 1 has no room for.
func (w *writer) storeProof(r *logcheck.Result) v2Proof {
	if r == nil {
		return v2Proof{}
	}
	return v2Proof{
		CheckedFrom: r.CheckedFrom,
		Unproved:    convert(r.Alignment.Unproved(), func(run raftlog.Run) v2Run { return v2Run(run) }),
		Faults: convert(r.Faults, func(f logcheck.Fault) v2Fault {
			return v2Fault{
				Basis: string(f.At.Basis), Limit: string(f.At.Limit), Earliest: f.At.Earliest, Index: f.At.Index,
				Among: v2Run(f.Among), Exhausted: f.Exhausted, Witness: w.storeWitness(f.Witness),
			}
		}),
	}
}

func (w *writer) storeWitness(of *logcheck.Witness) *v2Witness {
	if of == nil {
		return nil
	}
	return &v2Witness{
		Index: of.Entry.Index, Key: w.policy.Key(of.Entry.Key), IsDelete: of.Entry.IsDelete,
		HasGuard: of.HasGuard, Guard: of.Guard, SeenAt: of.SeenAt, Mod: of.Stored,
		Rival: v2Match(of.Rival), Before: v2Match(of.Before), After: v2Match(of.After),
	}
}

// unprovedRuns returns false unless they are in order, and within the entries after start up to end.
func (p *v2Proof) unprovedRuns(start, end uint64) (runs []raftlog.Run, isValid bool) {
	for _, run := range p.Unproved {
		if run.First <= start || run.Last < run.First || run.Last > end {
			return nil, false
		}
		runs, start = append(runs, raftlog.Run(run)), run.Last
	}
	return runs, true
}

// addTo completes a check that was restored from the part of format 1, and reports whether the two fit.
func (p *v2Proof) addTo(r *logcheck.Result) bool {
	if r == nil || len(p.Faults) != len(r.Faults) {
		return len(p.Faults) == 0 && r == nil
	}
	r.CheckedFrom = p.CheckedFrom
	for i, stored := range p.Faults {
		f := &r.Faults[i]
		f.At.Basis, f.At.Limit = proof.Basis(stored.Basis), proof.Limit(stored.Limit)
		f.At.Earliest, f.At.Index = stored.Earliest, stored.Index
		f.Among, f.Exhausted = raftlog.Run(stored.Among), stored.Exhausted
		if w := stored.Witness; w != nil {
			f.Witness = &logcheck.Witness{
				Entry:    logcheck.Entry{Index: w.Index, Key: w.Key, IsDelete: w.IsDelete},
				HasGuard: w.HasGuard, Guard: w.Guard, SeenAt: w.SeenAt, Stored: w.Mod,
				Rival: logcheck.Match(w.Rival), Before: logcheck.Match(w.Before), After: logcheck.Match(w.After),
			}
		}
	}
	return true
}
