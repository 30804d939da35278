package proof

import "cmp"

// Basis is what a conclusion rests on.
type Basis string

// The bases. JSON reports spell them like this.
const (
	// Proved means that nothing else fits the evidence.
	Proved Basis = "proved"
	// OneOfSeveral means that other places fit as well.
	OneOfSeveral Basis = "one-of-several"
	// NotSearched means that a search ended at a limit, so other places may fit.
	NotSearched Basis = "not-searched"
)

// Limit is the search that ended early.
type Limit string

// The searches that have a limit. logcheck/limits.go has the numbers.
const (
	ReplayLimit Limit = "replays" // of the log with one fault after another
	AnchorLimit Limit = "anchors" // places at which a purged log may meet the db
)

// Location is where a history first goes wrong, or where two part.
type Location struct {
	Basis Basis
	// The revision lies from Earliest to Revision. Earliest is 0 if there is no lower bound.
	Earliest, Revision int64
	// Index is the entry that was first handled differently. It is 0 unless it is proved.
	Index uint64
	// Limit is set if the Basis is NotSearched.
	Limit Limit
}

// At is a proved location. index may be 0.
func At(revision int64, index uint64) Location {
	return Location{Basis: Proved, Earliest: revision, Revision: revision, Index: index}
}

// AtOrBefore is an upper bound.
func AtOrBefore(revision int64) Location { return Location{Basis: OneOfSeveral, Revision: revision} }

// Unsearched is an upper bound that a longer search might have sharpened.
func Unsearched(revision int64, limit Limit) Location {
	return Location{Basis: NotSearched, Revision: revision, Limit: limit}
}

// IsExact reports whether no other revision fits the evidence.
func (l Location) IsExact() bool { return l.Basis == Proved }

// Or returns what is known if either l or other is the truth.
func (l Location) Or(other Location) Location {
	either := Location{Earliest: min(l.Earliest, other.Earliest), Revision: max(l.Revision, other.Revision)}
	switch {
	case l.Basis == NotSearched:
		return Unsearched(either.Revision, l.Limit)
	case other.Basis == NotSearched:
		return Unsearched(either.Revision, other.Limit)
	case !l.IsExact() || !other.IsExact() || l.Revision != other.Revision:
		either.Basis = OneOfSeveral
		return either
	case l.Index != other.Index:
		return At(l.Revision, 0)
	}
	return l
}

// Earlier returns what is known of the earlier of two places, both of which are true.
func (l Location) Earlier(other Location) Location {
	switch {
	case l.IsExact() && other.IsExact() && l.Revision == other.Revision:
		return At(l.Revision, cmp.Or(l.Index, other.Index))
	case l.Revision <= other.Earliest:
		return l
	case other.Revision <= l.Earliest:
		return other
	}
	earlier := l.Or(other)
	earlier.Revision = min(l.Revision, other.Revision)
	return earlier
}
