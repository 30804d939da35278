package logcheck

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
)

// GapKind is why a part could not be checked.
type GapKind int

// The kinds of gap.
const (
	// NoAppliedEntry means that the log holds no entry that the db has applied.
	NoAppliedEntry GapKind = iota + 1
	// CompactedUnreadable means that survivors are unreadable, and the log does not reach back to them.
	CompactedUnreadable
	// NoMatch means that no entry yields a readable revision, and the db's head gives no anchor.
	NoMatch
	// IdenticalRefusals means that too many identical writes may have been refused to tell which were not.
	IdenticalRefusals
	// UnknownRequest means that the model does not know the entry at Index.
	UnknownRequest
	// TooDeep means that the entry at Index nests transactions deeper than the decoder follows.
	TooDeep
	// StoppedFollowing means that after Revision the db has next to nothing to do with the log.
	StoppedFollowing
	// OpenVariants means that a replay misses the survivors, but Variants could be the reason.
	OpenVariants
	// AmbiguousStart means that the log may meet the db in a place that shows a fault, or in one that does not.
	AmbiguousStart
	// NoStartFound means that nothing contradicts the compacted entries of a purged log, and no start
	// was found from which a replay of them arrives at the db.
	NoStartFound
	// Stored is a gap of which a digest has only the Text.
	Stored
)

// Gap is a part that could not be checked. Its Kind says which other fields are set.
type Gap struct {
	Kind     GapKind
	Index    uint64
	Revision int64
	Variants model.Variant
	Text     string
}

// LeavesDoubt reports whether the check saw something that may be a fault, and could not settle it.
func (g Gap) LeavesDoubt() bool {
	return slices.Contains([]GapKind{IdenticalRefusals, UnknownRequest, TooDeep, OpenVariants, AmbiguousStart}, g.Kind)
}

func unchecked(gap Gap) *Result { return &Result{Gaps: []Gap{gap}} }

// unknownEntry is the gap that an entry leaves which the model cannot predict.
func (c *checker) unknownEntry(index uint64) Gap {
	if c.step(index).Unchecked == request.NestedTooDeep {
		return Gap{Kind: TooDeep, Index: index}
	}
	return Gap{Kind: UnknownRequest, Index: index}
}
