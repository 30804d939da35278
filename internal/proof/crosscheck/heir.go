package crosscheck

import (
	"context"

	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
)

// findHeirs looks for members that went on from a wrong db, such as their own backup, and whose compaction has
// since erased the fault.
func (c *Comparison) findHeirs(ctx context.Context) error {
	for _, wrong := range c.Where(func(m *Member) bool { return isCheckable(m) && m.Best().First() != nil }) {
		for m, pair := range c.PairsOf(wrong) {
			if !isCheckable(m) || !isSound(m) || m.Best().HasKnownStart() || c.isSettled(m, wrong) || !pair.mayGoOnFrom(wrong, wrong.Best().First()) {
				continue
			}
			if err := c.checkHeir(ctx, m, wrong); err != nil {
				return err
			}
		}
	}
	return nil
}

// mayGoOnFrom reports whether the other is on one log with a wrong member, no less far, shows no difference, and
// has compacted the revision of its fault.
func (p *Pair) mayGoOnFrom(wrong *Member, fault *logcheck.Fault) bool {
	later := p.Other(wrong)
	isComparable := p.Relation == SameLog && p.Keys != nil && len(wrong.DB.History.Lost) == 0 && !wrong.HasDeltas() && !later.HasDeltas()
	return isComparable && p.Keys.Differs == 0 && wrong.Applied() <= later.Applied() && fault.At.Revision <= later.DB.History.Compacted
}

// checkHeir takes m for wrong if the log leads to it from the wrong db, and not from that db's past before its fault.
// Later writes can also make up for a fault, and then both lead there.
func (c *Comparison) checkHeir(ctx context.Context, m, wrong *Member) error {
	entries, good := c.Entries(m, m.Applied()), wrong.Best().LastGood
	if good == nil || !entries.Covers(good.Index, m.Applied()) {
		return nil
	}
	fromGood, err := c.checkFrom(ctx, m, entries, good)
	if err != nil || fromGood.First() == nil {
		c.Pair(m, wrong).hasEscaped = err == nil && fromGood.HasChecked()
		return err
	}
	fromWrong, err := c.checkFrom(ctx, m, entries, logcheck.CheckpointAtHead(wrong.Member, entries))
	if err == nil && isProof(fromWrong) {
		m.WithPeers, m.Peers = fromWrong.WithFaultOf(wrong.Best()), []string{wrong.Name}
	}
	return err
}

// blameForebear extends the proof against a member to an earlier db from which the log leads to it without a fault.
// Nothing wrong comes of a sound db in that way.
func (p *Pair) blameForebear() {
	if p.gapReplay == nil || !isProof(p.gapReplay) || p.Relation != SameLog {
		return
	}
	theirs, m := p.later().Blame, p.Other(p.later())
	if theirs == nil || m.Blame != nil || m.Best().HasKnownStart() || m.DB.History.Head < theirs.At.Earliest {
		return
	}
	if m.Blame = new(*theirs); !theirs.At.IsExact() {
		m.Blame.At.Revision = min(theirs.At.Revision, m.DB.History.Head+1)
	}
}

// MayShareFault reports whether m lies beyond the fault of a wrong member, and nothing shows that it escaped it.
func (c *Comparison) MayShareFault(m, wrong *Member) bool {
	pair, fault := c.Pair(m, wrong), wrong.Blame
	if fault == nil || pair == nil || !pair.mayGoOnFrom(wrong, &fault.Fault) || pair.hasEscaped || m.Best().HasKnownStart() {
		return false
	}
	// A fault that shifts the revisions would have shown in m's own check, and a lost record need not.
	isChecked := !m.Alignment().IsEmpty() && m.Alignment().Start() < max(fault.Among.First, fault.Entry.Index)
	return (!isChecked || fault.Kind == logcheck.Absent) && !c.TakesASide(m)
}
