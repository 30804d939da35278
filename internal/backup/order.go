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

// Time is when it was taken, as far as its content or its name shows; or zero.
func (b *Backup) Time() time.Time {
	if b.When.IsKnown() {
		return b.When.Time()
	}
	return b.Named
}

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
	sorted := func(compare func(a, b *Backup) int) []*Backup {
		return slices.SortedStableFunc(slices.Values(named), compare)
	}
	if !slices.ContainsFunc(named, func(b *Backup) bool { return b.Time().IsZero() }) {
		return settleTies(sorted(func(a, b *Backup) int { return a.Time().Compare(b.Time()) })), ByTime
	}
	best, order := named, ByName
	byFileTime := sorted(func(a, b *Backup) int { return a.Modified.Compare(b.Modified) })
	if breaksIn(byFileTime) < breaksIn(best) {
		best, order = byFileTime, ByFileTime
	}
	// Each cluster keeps its places, since the indexes of two say nothing of each other.
	byCluster, indexed := map[*Cluster][]*Backup{}, slices.Clone(best)
	for _, b := range sorted(byIndex) {
		byCluster[b.Cluster] = append(byCluster[b.Cluster], b)
	}
	for i, b := range best {
		indexed[i], byCluster[b.Cluster] = byCluster[b.Cluster][0], byCluster[b.Cluster][1:]
	}
	if breaksIn(indexed) < breaksIn(best) || slices.Equal(indexed, best) {
		return indexed, ByIndex
	}
	return best, order
}

// settleTies goes by the index where the times of two may be the other way round.
func settleTies(backups []*Backup) []*Backup {
	isSwapped := func(a, b *Backup) bool {
		mayOverlap := a.When.IsKnown() && b.When.IsKnown() && !a.When.IsBefore(b.When.Earliest) || a.Time().Equal(b.Time())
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
		if before := last[b.Cluster]; before != nil && isBreak(before, b) {
			count++
		}
		last[b.Cluster] = b
	}
	return count
}

// isBreak reports whether one log is unlikely to lead from a to b. An entry makes one revision at most, so a db
// with more revisions than entries has been restored, and one without seldom comes after it.
func isBreak(a, b *Backup) bool {
	entries, revisions := int64(b.Index-a.Index), b.Revision-a.Revision
	if a.Deltas+b.Deltas > 0 {
		return revisions < 0
	}
	losesInheritance := a.Revision > int64(a.Index) && b.Revision <= int64(b.Index)
	return b.Index < a.Index || b.Term < a.Term || revisions > entries || losesInheritance
}
