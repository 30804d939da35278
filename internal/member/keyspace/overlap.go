package keyspace

import "cmp"

// Overlap is the result of comparing two histories wherever both can speak.
type Overlap struct {
	// From is the higher compaction point and To the lower head. The state at From and every later
	// record up to To were compared. If To < From, only the later history's survivors were.
	From, To int64
	Equal    int // records found the same
	// Shared counts the equal records before the first difference, and SharedTo is the last one's revision.
	Shared   int
	SharedTo int64
	// Differs is the first revision that differs, or 0. Unless Exact, it means "at or before":
	// a difference among survivors can stem from any revision that compaction has erased.
	Differs int64
	Exact   bool
	// Altered counts the records that differ, if each is at the same place in both histories and
	// differs in one part only; otherwise it is 0. Above the compaction point only the first
	// difference counts. Skipped writes can look like this too.
	Altered int
	// EqualAfter is set if some record after Differs is the same in both, and none above From differs.
	EqualAfter bool
	Key        []byte // a key that shows the difference, or nil
	// ErasedPuts counts keys that one history lacks through the bug at HasDoubtfulTombstone.
	ErasedPuts int
}

// HasWindow reports whether there is a revision at which both key spaces are fully known.
func (o Overlap) HasWindow() bool { return o.From <= o.To }

// Compare finds where two histories part. Lag, other compaction points, unfinished compactions,
// leftover tombstones and unreadable ranges are no difference.
func Compare(a, b *History) Overlap { return compare(a, b, (*Record).Same) }

// CompareButLeases is Compare where either may have been through a replay that takes keys off their leases.
func CompareButLeases(a, b *History) Overlap {
	return compare(a, b, func(x, y *Record) bool {
		leased := *y
		if x.Lease == 0 || y.Lease == 0 {
			leased.Lease = x.Lease
		}
		return x.Same(&leased)
	})
}

func compare(a, b *History, same func(x, y *Record) bool) Overlap {
	if a.Compacted > b.Compacted {
		a, b = b, a
	}
	c := comparison{Overlap: Overlap{From: b.Compacted, To: min(a.Head, b.Head)}, table: a.Table, shared: a.Shared(b), same: same}
	c.survivors(a, b)
	switch {
	case c.Differs == 0 && c.HasWindow():
		c.window(a, b)
	case c.Altered > 0 && c.HasWindow():
		later := comparison{Overlap: Overlap{From: c.From, To: c.To}, table: c.table, shared: c.shared, same: same}
		later.window(a, b)
		c.EqualAfter = later.Differs == 0 && (c.EqualAfter || later.Equal > 0)
	}
	if c.Differs != 0 {
		c.countShared(a, b)
	}
	return c.Overlap
}

type comparison struct {
	Overlap
	table  *KeyTable
	shared int // leading records that are equal without a look
	same   func(x, y *Record) bool
}

func order(a, b *Record) int {
	return cmp.Or(cmp.Compare(a.Revision, b.Revision), cmp.Compare(a.Sub, b.Sub))
}

// merge visits the positions of both histories from i and j on, up to revision last, side by side.
// A position is -1 where that history has no record.
func merge(a, b *History, i, j int, last int64, visit func(i, j int) bool) {
	endA, endB := a.Search(last+1), b.Search(last+1)
	for going := true; going && (i < endA || j < endB); {
		ahead := 1
		if i < endA {
			ahead = -1
			if j < endB {
				ahead = order(a.At(i), b.At(j))
			}
		}
		switch ahead {
		case 0:
			going = visit(i, j)
			i, j = i+1, j+1
		case -1:
			going = visit(i, -1)
			i++
		default:
			going = visit(-1, j)
			j++
		}
	}
}

// survivors compares what compaction left. b is the more compacted history.
func (c *comparison) survivors(a, b *History) {
	if c.HasWindow() && max(a.Search(c.From+1), b.Search(c.From+1)) <= c.shared {
		c.Equal = a.CountLive(c.From)
		return
	}
	atA := min(c.From, a.Head)
	merge(a, b, 0, 0, min(c.From, c.To), func(i, j int) bool {
		liveA, liveB := i >= 0 && a.IsLive(i, atA), j >= 0 && b.IsLive(j, c.From)
		switch {
		case !liveA && !liveB:
		case i >= 0 && j >= 0 && !c.same(a.At(i), b.At(j)):
			c.differAt(a.At(i).Revision, b.At(j).Key, liveA && liveB && isAltered(a.At(i), b.At(j)))
		case liveA && liveB:
			c.Equal, c.EqualAfter = c.Equal+1, c.Differs != 0
		case liveB:
			c.liveInOne(b.At(j), b, a, i < 0)
		case c.HasWindow():
			c.liveInOne(a.At(i), a, b, j < 0)
		}
		return true
	})
}

// liveInOne handles a record that is live in holder and not in other. absent is set if other has no
// record at that place. It bounds the divergence by the first revision at which the two must have differed.
func (c *comparison) liveInOne(record *Record, holder, other *History, absent bool) {
	at := min(c.From, other.Head)
	rival := other.Last(record.Key, at)
	// Compaction cannot explain its absence if other has not compacted that far, or kept an older record.
	keptOlder := rival != nil && rival.Revision < record.Revision && !other.LostIn(record.Revision, at)
	switch {
	case holder.LostIn(record.Revision, c.From) || absent && other.LostIn(record.Revision, record.Revision):
	case other.HasDoubtfulTombstone(record.Key) && record.Revision == other.Compacted:
		c.ErasedPuts++
	case absent && (record.Revision > other.Compacted || keptOlder):
		c.differAt(record.Revision, record.Key, false)
	case rival != nil && rival.Revision >= record.Revision:
		c.differAt(rival.Revision, record.Key, false)
	default:
		c.differAt(min(c.From, max(other.Compacted, record.Revision)), record.Key, false)
	}
}

func (c *comparison) differAt(revision int64, key KeyID, altered bool) {
	if altered && (c.Differs == 0 || c.Altered > 0) {
		c.Altered++
	} else {
		c.Altered = 0
	}
	if c.Differs == 0 || revision < c.Differs {
		c.Differs, c.Key = revision, c.table.Key(key)
	}
}

// isAltered reports whether two records at one place differ in exactly one of their parts.
func isAltered(a, b *Record) bool {
	parts := 0
	differences := []bool{
		a.Key != b.Key, a.Value != b.Value, a.Create != b.Create, a.Version != b.Version, a.Lease != b.Lease,
	}
	for _, differs := range differences {
		if differs {
			parts++
		}
	}
	// A record from a digest has no size.
	isSameSize := a.Size == b.Size || a.Source == 0 || b.Source == 0
	arePuts := isPut(a) && isPut(b)
	return parts == 1 && arePuts && isSameSize
}

func (c *comparison) window(a, b *History) {
	i, j := a.Search(c.From+1), b.Search(c.From+1)
	if end := min(c.shared, a.Search(c.To+1)); i < end {
		c.Equal, i, j = c.Equal+end-i, end, end
	}
	merge(a, b, i, j, c.To, func(i, j int) bool {
		switch {
		case i >= 0 && j >= 0 && c.same(a.At(i), b.At(j)):
			c.Equal++
		case i >= 0 && j >= 0:
			c.differAt(a.At(i).Revision, a.At(i).Key, isAltered(a.At(i), b.At(j)))
		case i >= 0 && !b.LostIn(a.At(i).Revision, a.At(i).Revision):
			c.differAt(a.At(i).Revision, a.At(i).Key, false)
		case j >= 0 && !a.LostIn(b.At(j).Revision, b.At(j).Revision):
			c.differAt(b.At(j).Revision, b.At(j).Key, false)
		}
		return c.Differs == 0
	})
	c.Exact = c.Differs != 0
}

func (c *comparison) countShared(a, b *History) {
	if c.Shared = min(c.shared, a.Search(c.Differs)); c.Shared > 0 {
		c.SharedTo = a.At(c.Shared - 1).Revision
	}
	merge(a, b, c.Shared, c.Shared, c.Differs-1, func(i, j int) bool {
		if i >= 0 && j >= 0 && c.same(a.At(i), b.At(j)) {
			c.Shared, c.SharedTo = c.Shared+1, a.At(i).Revision
		}
		return true
	})
}
