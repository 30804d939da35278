package keyspace

// Overlay adds to a history the revisions that a replay makes. The history itself does not change.
type Overlay struct {
	builder   *Builder
	view      *View
	compacted int64
}

// NewOverlay starts from the keys as they are in base.
func NewOverlay(base AtRevision) *Overlay {
	builder := Fork(base.History, base.History.Search(base.Revision+1))
	view := NewView(AtRevision{builder.history, base.Revision})
	return &Overlay{builder: builder, view: view, compacted: base.History.Compacted}
}

// View shows the newest revision. It must not be moved.
func (o *Overlay) View() *View { return o.view }

// Revision is the newest revision.
func (o *Overlay) Revision() int64 { return o.view.revision }

// Append adds the records of the next revision.
func (o *Overlay) Append(writes []Record) {
	for i := range writes {
		o.builder.AddInterned(&writes[i])
		o.view.revision, o.view.end = writes[i].Revision, o.builder.Len()
	}
}

// Rewind takes back what was appended after a revision, in time proportional to that. A search can
// so try one fault after another without replaying the log from its start.
func (o *Overlay) Rewind(revision int64) {
	h := o.builder.history
	count := h.Len()
	for count > 0 && h.At(count-1).Revision > revision {
		count--
	}
	// The view's indexes read the records in order to forget them, so they go first.
	o.view.revision, o.view.end = revision, count
	for _, index := range []*liveKeys{&o.view.byKey, &o.view.byLease} {
		if index.tree != nil && index.end > count {
			index.at(o.view)
		}
	}
	o.builder.truncate(count)
}

// History returns all records so far. It is valid until the overlay changes.
func (o *Overlay) History() *History {
	h := *o.builder.history
	h.keys, h.lookups = h.Table.snapshot(), &lookups{}
	h.Bounds = Bounds{Compacted: o.compacted, Head: max(o.Revision(), o.compacted)}
	return &h
}

// WithoutTrailingDeletes returns a store that was compacted at its head, and then took its revision
// from the newest record that survived. etcd did so before 3.4.32 and 3.5.14.
func (o *Overlay) WithoutTrailingDeletes() *Overlay {
	whole := o.History()
	survivors := NewBuilder(whole.Table)
	for record := range whole.Live(whole.Head) {
		survivors.AddInterned(record)
	}
	kept := survivors.Finish(Bounds{})
	kept.Compacted = kept.Head
	return NewOverlay(AtRevision{History: kept, Revision: kept.Head})
}

// With returns a store at the same revision in which a key has another record, or none if that is nil.
// It holds no history.
func (o *Overlay) With(key KeyID, record *Record) *Overlay {
	whole := o.History()
	builder := NewBuilder(whole.Table)
	for live := range whole.Live(whole.Head) {
		if record != nil && record.Revision < live.Revision {
			builder.AddInterned(record)
			record = nil
		}
		if live.Key != key {
			builder.AddInterned(live)
		}
	}
	if record != nil {
		builder.AddInterned(record)
	}
	return NewOverlay(AtRevision{builder.Finish(Bounds{Compacted: whole.Head}), whole.Head})
}
