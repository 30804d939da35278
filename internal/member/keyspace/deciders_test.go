package keyspace_test

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// crowd is a store with many keys that are nearly all alike, so that one key often decides a compare.
type crowd struct {
	*keyspace.Overlay
	random *rand.Rand
	table  *keyspace.KeyTable
	source uint16
}

func (c *crowd) key() []byte {
	return fmt.Appendf(nil, "%c/%02d", 'a'+c.random.IntN(2), c.random.IntN(100))
}

func (c *crowd) number() int64 {
	if c.random.IntN(40) > 0 {
		return 5
	}
	return c.random.Int64N(12) - 1
}

func valueAt(offset int64) []byte { return fmt.Append(nil, offset) }

func (c *crowd) write(mayBeUnreadable bool) {
	record := keyspace.Record{Key: c.table.Intern(c.key()), Revision: c.Revision() + 1}
	if record.Tombstone = c.random.IntN(5) == 0; !record.Tombstone {
		record.Create, record.Version, record.Lease, record.Offset = c.number(), c.number(), c.number(), c.number()
		record.Value, record.Size, record.Source = keyspace.FingerprintOf(valueAt(record.Offset)), 1, c.source
	}
	if mayBeUnreadable && c.random.IntN(50) == 0 {
		record.Source = 0
	}
	c.Append([]keyspace.Record{record})
}

func (c *crowd) compare(head int64) *request.Compare {
	key := c.key()
	compare := &request.Compare{
		Span: []request.Span{
			{Key: key}, request.Prefix(key[:2]), {Key: key, End: c.key()}, {Key: key, End: []byte{0}}, {End: key},
		}[c.random.IntN(5)],
		Target: request.Target(c.random.IntN(5)), Relation: request.Relation(c.random.IntN(4)),
		Number: 2 + c.random.Int64N(7),
	}
	if compare.Value = valueAt(compare.Number); compare.Target == request.Mod {
		compare.Number = c.random.Int64N(head + 20)
	}
	return compare
}

// judge tests one key after another, as etcd does.
func judge(view *keyspace.View, keys []keyspace.KeyID, c *request.Compare) string {
	for _, key := range keys {
		r := view.Get(key)
		order := cmp.Compare([]int64{r.Version, r.Create, r.Revision, 0, r.Lease}[c.Target], c.Number)
		if c.Target == request.Value {
			if order = bytes.Compare(valueAt(r.Offset), c.Value); r.Source == 0 && (c.Relation == request.Greater || c.Relation == request.Less) {
				return "unreadable"
			}
		}
		if ![]bool{order == 0, order > 0, order < 0, order != 0}[c.Relation] {
			return "fails"
		}
	}
	return fmt.Sprint("holds ", len(keys) > 0)
}

func TestDecidersJudgeLikeAllKeys(t *testing.T) {
	shortened := map[string]int{}
	for seed := range uint64(20) {
		c := &crowd{random: rand.New(rand.NewPCG(seed, 4)), table: keyspace.NewKeyTable()}
		c.Overlay = emptyOverlay(c.table)
		c.source = c.table.Values.AddSource(func(r *keyspace.Record) ([]byte, error) { return valueAt(r.Offset), nil })
		ask := func(view *keyspace.View) {
			compare := c.compare(view.Revision())
			all, deciders := view.InSpan(nil, compare.Span), view.Deciders(nil, compare)
			want := judge(view, all, compare)
			if got := judge(view, deciders, compare); got != want {
				t.Fatalf("seed %d, revision %d: %+v %s, want %s", seed, view.Revision(), compare, got, want)
			}
			if len(deciders) < len(all) {
				shortened[fmt.Sprint(compare.Target, compare.Relation, want)]++
			}
			byCreate := func(a, b keyspace.KeyID) int { return cmp.Compare(view.Get(a).Create, view.Get(b).Create) }
			if got := view.Oldest(compare.Span); (got == nil) != (all == nil) || got != nil && got.Key != slices.MinFunc(all, byCreate) {
				t.Fatalf("seed %d, revision %d: the oldest in %s is not %+v", seed, view.Revision(), compare.Span, got)
			}
		}
		for range 1000 {
			if c.write(seed%4 == 0); c.random.IntN(100) == 0 {
				c.Rewind(max(c.Revision()-c.random.Int64N(30), 1))
			}
			if c.random.IntN(3) > 0 {
				ask(c.View())
			}
		}
		view := keyspace.NewView(keyspace.AtRevision{History: c.History(), Revision: c.Revision()})
		for range 300 {
			ask(view.MoveTo(min(max(view.Revision()+c.random.Int64N(41)-20, 1), c.Revision())))
		}
	}
	// Each target and relation both holds and fails, except that no two keys here have one mod revision.
	if want := 5*4*2 - 1; len(shortened) != want {
		t.Errorf("want %d kinds of answer from an index: %v", want, shortened)
	}
}
