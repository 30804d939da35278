package query

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
)

// Difference is how a key differs between members. JSON reports spell it like this.
type Difference string

// The differences. Missing and Extra are seen from the reference.
const (
	Missing      Difference = "missing"
	Extra        Difference = "extra"
	Different    Difference = "different"     // in its value's bytes
	RevisionOnly Difference = "revision-only" // in revision, version or lease
	same         Difference = ""
	undecided    Difference = "undecided"
)

// KeyDiff is the keys that differ at a point.
type KeyDiff struct {
	Point
	// InContent are missing somewhere or have other value bytes. Neither list is in any order.
	InContent, InRevisionOnly []keyspace.KeyID
	// Undecided counts the keys that some member holds, and that are unknown on another.
	Undecided int
}

// DiffKeys compares the keys that the filter wants.
func DiffKeys(ctx context.Context, in *incident.Incident, point Point, filter Filter) (*KeyDiff, error) {
	diff := &KeyDiff{Point: point}
	for number, mayDiffer := range point.candidates(in.Table) {
		key := keyspace.KeyID(number)
		if key%4096 == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if !mayDiffer {
			continue
		}
		switch difference := point.Judge(key); {
		case difference == same || !filter.wantsKey(in.Table.Key(key)):
		case difference == RevisionOnly:
			diff.InRevisionOnly = append(diff.InRevisionOnly, key)
		case difference != undecided:
			diff.InContent = append(diff.InContent, key)
		case slices.ContainsFunc(point.Members, func(k KeysAt) bool { record, _ := k.Get(key); return record != nil }):
			diff.Undecided++
		}
	}
	return diff, nil
}

// Judge says how one key differs.
func (p *Point) Judge(key keyspace.KeyID) Difference {
	var reference *keyspace.Record
	hasReference, result := false, same
	for _, keys := range p.Members {
		switch record, isKnown := keys.Get(key); {
		case !isKnown:
			result = cmp.Or(result, undecided)
		case !hasReference:
			reference, hasReference = record, true
		case reference == nil && record == nil:
		case reference == nil:
			return Extra
		case record == nil:
			return Missing
		case reference.Value != record.Value:
			result = Different
		case result != Different && !hasSameMetadata(reference, record):
			result = RevisionOnly
		}
	}
	return result
}

func hasSameMetadata(a, b *keyspace.Record) bool {
	hasSameRevisions := a.Revision == b.Revision && a.Create == b.Create
	return hasSameRevisions && a.Version == b.Version && a.Lease == b.Lease
}

// candidates tells for each key whether it can differ: one that was last written in the records
// that all members share cannot.
func (p *Point) candidates(table *keyspace.KeyTable) []bool {
	if len(p.Members) == 0 {
		return nil
	}
	shared := math.MaxInt
	for _, keys := range p.Members {
		h := keys.history
		if len(h.Lost) > 0 || keys.past != nil || keys.Earliest < h.Compacted {
			return slices.Repeat([]bool{true}, table.Len())
		}
		shared = min(shared, h.Shared(p.Members[0].history), h.Search(keys.Earliest+1))
	}
	candidates := make([]bool, table.Len())
	for _, keys := range p.Members {
		for i, h := shared, keys.history; i < h.Len(); i++ {
			candidates[h.At(i).Key] = true
		}
	}
	return candidates
}

// Overview is the keys that differ, as compare shows them.
type Overview struct {
	AtOneIndex *KeyDiff
	// AtHeads is nil unless there are two dbs.
	AtHeads *KeyDiff
}

// OverviewOf compares the keys at one index, and head against head.
func OverviewOf(ctx context.Context, in *incident.Incident) (overview Overview, err error) {
	err = parallel.Both(ctx, func(ctx context.Context) (err error) {
		var point Point
		// The keys of other clusters are not differences.
		if !slices.ContainsFunc(in.Pairs, func(p *crosscheck.Pair) bool { return p.Relation == crosscheck.Unrelated }) {
			point, err = AtOneIndex(ctx, in)
		}
		if err == nil {
			overview.AtOneIndex, err = DiffKeys(ctx, in, point, Filter{})
		}
		return err
	}, func(ctx context.Context) (err error) {
		if heads := AtHeads(in); len(heads.Members) > 1 {
			overview.AtHeads, err = DiffKeys(ctx, in, heads, Filter{})
		}
		return err
	})
	return overview, err
}
