package crosscheck

import (
	"cmp"
	"context"
	"slices"
)

// Among more than manyBackups, each is compared only with the nearBackups on either side of it.
const manyBackups, nearBackups = 16, 4

// Series returns the backups that have keys, in the order of their revisions.
func (c *Comparison) Series() []*Member {
	series := c.Where(func(m *Member) bool { return m.IsBackup() && m.HasKeys() })
	slices.SortStableFunc(series, func(a, b *Member) int { return cmp.Compare(a.DB.History.Head, b.DB.History.Head) })
	return series
}

// passOverDistantBackups keeps the work in step with the number of backups. A record that two have in common
// has outlived every compaction between them, so the backups between them have it too.
func (c *Comparison) passOverDistantBackups() {
	series := c.Series()
	for i := 0; i < len(series) && len(series) > manyBackups; i++ {
		near := 0
		for _, later := range series[i+1:] {
			if pair := c.Pair(series[i], later); !pair.isOtherCluster() {
				near++
				pair.IsPassedOver = near > nearBackups
			}
		}
	}
}

// compareWithSides holds every backup against the first two that differ, so that each is found on its side.
func (c *Comparison) compareWithSides(ctx context.Context) error {
	if !slices.ContainsFunc(c.Pairs, func(p *Pair) bool { return p.IsPassedOver }) {
		return nil
	}
	sides := c.firstStepWhere(func(p *Pair) bool { return p.Keys != nil && p.Keys.Differs != 0 && !p.isOtherCluster() })
	if sides == nil {
		return nil
	}
	var pairs []*Pair
	for _, p := range c.Pairs {
		if p.IsPassedOver && (p.Has(sides.Before) || p.Has(sides.After)) {
			p.IsPassedOver, pairs = false, append(pairs, p)
		}
	}
	return c.compareEach(ctx, pairs)
}

// Step is two backups between which something went wrong.
type Step struct{ Before, After *Member }

// FirstBadStep narrows the first divergence down to two backups. If a log convicts some, they are the first of
// those and the last sound one before it. Otherwise they are the earliest two that disagree. It is nil if there are
// no such two.
func (c *Comparison) FirstBadStep() *Step {
	series := c.Series()
	if bad := slices.IndexFunc(series, c.IsWrong); bad >= 0 && series[bad].Blame != nil {
		for _, m := range slices.Backward(series[:bad]) {
			if m.DB.History.Head < series[bad].Blame.At.Earliest || m.Applied() < series[bad].Applied() && m.Best().HasChecked() {
				return &Step{m, series[bad]}
			}
		}
		return nil
	}
	return c.firstStepWhere(func(p *Pair) bool { return p.Split != nil })
}

func (c *Comparison) firstStepWhere(matches func(*Pair) bool) *Step {
	series := c.Series()
	for i, after := range series {
		for _, before := range slices.Backward(series[:i]) {
			if pair := c.Pair(before, after); pair != nil && matches(pair) {
				return &Step{before, after}
			}
		}
	}
	return nil
}

// Contradicts reports whether the keys of two dbs show that the lower one does not lead to the other, even if
// no record that both hold differs.
func (p *Pair) Contradicts() bool {
	if p.Keys == nil || p.Keys.HasWindow() || len(p.A.DB.History.Lost)+len(p.B.DB.History.Lost) > 0 {
		return false
	}
	lower, higher := p.byHead()
	return traceKeys(lower.DB.History, higher.DB.History).IsContradicted
}
