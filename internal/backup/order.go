package backup

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Order is what the order of the backups goes by. JSON reports spell it like this.
type Order string

// The orders. Where a restore has set the indexes back and no content has a time, only the last two are left.
const (
	ByTime     Order = "time"
	ByIndex    Order = "index"
	ByFileTime Order = "file-time"
	ByName     Order = "name"
)

var number = regexp.MustCompile(`\d+`)

// byName puts snap-9 before snap-10.
func byName(a, b *Backup) int {
	padded := func(path string) string {
		return number.ReplaceAllStringFunc(path, func(n string) string { return strings.Repeat("0", max(20-len(n), 0)) + n })
	}
	return cmp.Compare(padded(a.Path), padded(b.Path))
}

func byIndex(a, b *Backup) int {
	return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.Revision, b.Revision))
}

// Time is when it was taken, as far as its content or its name shows; or zero. If its last records have no
// timestamps, that is the time of the newest that has one.
func (b *Backup) Time() time.Time {
	const vague = 5 * time.Second
	switch when := b.When; {
	case !when.IsKnown():
		return cmp.Or(when.Earliest, b.Named)
	case when.Error() > vague && !b.Named.Before(when.Earliest) && !b.Named.After(when.Latest):
		return b.Named
	}
	return b.When.Time()
}

// HasOnlyLowerBound reports whether Time is no more than that.
func (b *Backup) HasOnlyLowerBound() bool { return !b.When.IsKnown() && !b.When.Earliest.IsZero() }

// inherits reports whether it has more revisions than entries, which takes a restore: an entry makes one at most.
func (b *Backup) inherits() bool { return b.Deltas == 0 && b.Revision > int64(b.Index) }

// sortByHistory sorts backups that come in the order of their names. One that shows nothing of its place stays
// behind the one that it followed.
func sortByHistory(all []*Backup) Order {
	var placed []*Backup
	followers := map[*Backup][]*Backup{}
	for _, b := range all {
		if b.Revision != 0 {
			placed = append(placed, b)
		} else if last := len(placed) - 1; last >= 0 {
			followers[placed[last]] = append(followers[placed[last]], b)
		} else {
			followers[nil] = append(followers[nil], b)
		}
	}
	placed, order := inOrder(placed)
	sorted := followers[nil]
	for _, b := range placed {
		sorted = append(append(sorted, b), followers[b]...)
	}
	copy(all, sorted)
	return order
}

func inOrder(named []*Backup) ([]*Backup, Order) {
	untimed, order := inOrderWithoutTimes(named)
	if slices.ContainsFunc(named, func(b *Backup) bool { return b.Time().IsZero() }) {
		return untimed, order
	}
	timed := settleTies(sortedBy(named, func(a, b *Backup) int { return a.Time().Compare(b.Time()) }))
	// A lower bound can be much too early.
	if slices.ContainsFunc(named, (*Backup).HasOnlyLowerBound) && breaksIn(untimed) < breaksIn(timed) {
		return untimed, order
	}
	return timed, ByTime
}

func sortedBy(backups []*Backup, compare func(a, b *Backup) int) []*Backup {
	return slices.SortedStableFunc(slices.Values(backups), compare)
}

// inOrderWithoutTimes takes the order that needs the fewest restores.
func inOrderWithoutTimes(named []*Backup) ([]*Backup, Order) {
	best, order := named, ByName
	byFileTime := sortedBy(named, func(a, b *Backup) int { return a.Modified.Compare(b.Modified) })
	if breaksIn(byFileTime) < breaksIn(best) {
		best, order = byFileTime, ByFileTime
	}
	restoredLast := func(a, b *Backup) int { return cmp.Or(falseFirst(a.inherits(), b.inherits()), byIndex(a, b)) }
	for _, compare := range []func(a, b *Backup) int{byIndex, restoredLast} {
		if indexed := sortedWithinClusters(best, compare); breaksIn(indexed) < breaksIn(best) || slices.Equal(indexed, best) {
			best, order = indexed, ByIndex
		}
	}
	return withRestoredClustersLast(best), order
}

func falseFirst(a, b bool) int {
	rank := map[bool]int{true: 1}
	return rank[a] - rank[b]
}

// sortedWithinClusters lets each cluster keep its places, since the indexes of two say nothing of each other.
func sortedWithinClusters(backups []*Backup, compare func(a, b *Backup) int) []*Backup {
	byCluster, sorted := map[*Cluster][]*Backup{}, slices.Clone(backups)
	for _, b := range sortedBy(backups, compare) {
		byCluster[b.Cluster] = append(byCluster[b.Cluster], b)
	}
	for i, b := range backups {
		sorted[i], byCluster[b.Cluster] = byCluster[b.Cluster][0], byCluster[b.Cluster][1:]
	}
	return sorted
}

// withRestoredClustersLast puts a cluster that began with a restore after those that it may have come from.
func withRestoredClustersLast(backups []*Backup) []*Backup {
	firsts, isLate := map[*Cluster]*Backup{}, map[*Cluster]bool{}
	for _, b := range slices.Backward(backups) {
		firsts[b.Cluster] = b
	}
	for cluster, first := range firsts {
		for _, other := range firsts {
			isLate[cluster] = isLate[cluster] || first.inherits() && !other.inherits() && other.Revision <= first.Revision
		}
	}
	return sortedBy(backups, func(a, b *Backup) int { return falseFirst(isLate[a.Cluster], isLate[b.Cluster]) })
}

// settleTies goes by the index where the times of two may be the other way round.
func settleTies(backups []*Backup) []*Backup {
	isSwapped := func(a, b *Backup) bool {
		mayOverlap := !a.When.Earliest.IsZero() && !b.When.Earliest.IsZero() && !a.When.IsBefore(b.When.Earliest) ||
			a.Time().Equal(b.Time())
		return mayOverlap && a.Cluster == b.Cluster && byIndex(a, b) > 0 && !isBreak(b, a)
	}
	for i := range backups {
		for j := i; j > 0 && isSwapped(backups[j-1], backups[j]); j-- {
			backups[j-1], backups[j] = backups[j], backups[j-1]
		}
	}
	return backups
}

// breaksIn counts the steps within a cluster that take a restore or a fault.
func breaksIn(backups []*Backup) (count int) {
	last := map[*Cluster]*Backup{}
	for _, b := range backups {
		before := last[b.Cluster]
		if before != nil && isBreak(before, b) {
			count++
		}
		// Not even a restore leads from a restored db to one that never was.
		if before != nil && before.inherits() && b.Deltas == 0 && !b.inherits() && b.Revision < before.Revision {
			count++
		}
		last[b.Cluster] = b
	}
	return count
}

// isBreak reports whether one log is unlikely to lead from a to b. The entries of a restored cluster
// seldom catch up with its revisions.
func isBreak(a, b *Backup) bool {
	entries, revisions := int64(b.Index-a.Index), b.Revision-a.Revision
	if a.Deltas+b.Deltas > 0 {
		return revisions < 0
	}
	return b.Index < a.Index || b.Term < a.Term || revisions > entries || a.inherits() && !b.inherits()
}
