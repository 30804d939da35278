package logcheck

import (
	"cmp"
	"math"

	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
)

// Twin is a member that has the same compacted keys as the one that is checked, and the same entries
// from at least as far back. What the check of it proves about the compacted entries holds for both.
type Twin struct {
	// Index and Revision are how far the two have the same entries and the same records.
	Index    uint64
	Revision int64
	// Result is its check, which must have ended.
	Result *Result
}

// TwinOf returns other as a twin of m, without a Result; or nil if it is none. Both must have keys and a log.
func TwinOf(m, other *member.Member) *Twin {
	ours, theirs := m.DB.History, other.DB.History
	if ours.Compacted != theirs.Compacted || len(ours.Lost)+len(theirs.Lost) > 0 || other.Log.First() > m.Log.First() {
		return nil
	}
	logs := raftlog.Agree(m.Log, other.Log)
	if logs.Shared == 0 || m.Log.ClusterID != other.Log.ClusterID {
		return nil
	}
	keys := keyspace.Compare(ours, theirs)
	if keys.Differs != 0 && !keys.Exact || keys.ErasedPuts > 0 {
		return nil
	}
	return &Twin{Index: cmp.Or(logs.FirstConflict, math.MaxUint64) - 1, Revision: cmp.Or(keys.Differs, keys.To+1) - 1}
}

// proofFor returns the twin's proof of the compacted entries, if it ends at a point that a walk of the
// other member passes without a fault; or else nil.
func (t *Twin) proofFor(walk *Result, log *raftlog.Contiguous) *rewound {
	if t == nil || t.Result == nil || t.Result.rewound == nil {
		return nil
	}
	proved, theirs, a := t.Result.rewound, &t.Result.Retained.Alignment, &walk.Alignment
	end, first := proved.end, walk.First()
	isShared := end.index <= t.Index && end.revision <= t.Revision && proved.first <= log.First
	isLevel := a.start >= log.First && a.start == theirs.start && a.Revision(end.index) == end.revision
	if !isShared || !isLevel || walk.isAmbiguous() || first != nil && first.At.Earliest <= end.revision {
		return nil
	}
	return proved
}
