package history

import "slices"

// View is the key space at one revision.
type View interface {
	Revision() int64
	Get(KeyID) *Record    // nil if the key has no value
	Leased(int64) []KeyID // in no order
}

// Moment is a History at one of its retained revisions.
type Moment struct {
	History *History
	At      int64
}

// Revision implements View.
func (m *Moment) Revision() int64 { return m.At }

// Get implements View.
func (m *Moment) Get(key KeyID) *Record { return m.History.Get(key, m.At) }

// Leased implements View.
func (m *Moment) Leased(lease int64) []KeyID { return m.History.Leased(lease, m.At) }

// Draft continues a Moment with revisions that no db holds.
type Draft struct {
	base     Moment
	revision int64
	added    chunked[Record]
	latest   []int32 // by key: 1 + its last position in added
	leased   map[int64][]KeyID
}

// NewDraft starts from base, which it does not change.
func NewDraft(base Moment) *Draft {
	return &Draft{base: base, revision: base.At, leased: map[int64][]KeyID{}}
}

// Revision implements View.
func (d *Draft) Revision() int64 { return d.revision }

// Get implements View.
func (d *Draft) Get(key KeyID) *Record {
	if int(key) >= len(d.latest) || d.latest[key] == 0 {
		return d.base.Get(key)
	}
	if record := d.added.at(int(d.latest[key] - 1)); !record.Tombstone {
		return record
	}
	return nil
}

// Leased implements View.
func (d *Draft) Leased(lease int64) []KeyID {
	keys := append(d.base.Leased(lease), d.leased[lease]...)
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key KeyID) bool {
		record := d.Get(key)
		return record == nil || record.Lease != lease
	})
}

// Append adds the records of the next revision.
func (d *Draft) Append(writes []Record) {
	for _, record := range writes {
		d.added.add(record)
		if missing := int(record.Key) + 1 - len(d.latest); missing > 0 {
			d.latest = append(d.latest, make([]int32, missing)...)
		}
		d.latest[record.Key], d.revision = int32(d.added.len), record.Revision
		if record.Lease != 0 {
			d.leased[record.Lease] = append(d.leased[record.Lease], record.Key)
		}
	}
}

// Seal returns the whole history. The Draft must not be used afterwards.
func (d *Draft) Seal() *History {
	base := d.base.History
	b := NewBuilder(base.Catalog)
	if base.Len() == 0 {
		b.history.records = d.added
	} else {
		for record := range base.Between(0, d.base.At) {
			b.AddInterned(*record)
		}
		for i := range d.added.len {
			b.AddInterned(*d.added.at(i))
		}
	}
	return b.Finish(Bounds{Compacted: base.Compacted, Head: d.revision})
}

// ForgetTrailingDeletes makes the draft a store that was compacted at its head and then took its
// revision from the newest surviving record, as etcd did before 3.4.32 and 3.5.14.
func (d *Draft) ForgetTrailingDeletes() {
	whole, survivors := d.Seal(), NewBuilder(d.base.History.Catalog)
	for record := range whole.Live(whole.Head) {
		survivors.AddInterned(*record)
	}
	kept := survivors.Finish(Bounds{})
	kept.Compacted = kept.Head
	*d = *NewDraft(Moment{History: kept, At: kept.Head})
}
