package keyspace

// Overlay continues a Moment with revisions that no db holds. Its View shows the newest.
type Overlay struct {
	*View
	builder   *Builder
	compacted int64
}

// NewOverlay starts from base, which it does not change.
func NewOverlay(base AtRevision) *Overlay {
	builder := Fork(base.History, base.History.Search(base.Revision+1))
	return &Overlay{View: NewView(AtRevision{builder.history, base.Revision}), builder: builder, compacted: base.History.Compacted}
}

// Append adds the records of the next revision.
func (d *Overlay) Append(writes []Record) {
	for i := range writes {
		d.builder.AddInterned(&writes[i])
		d.revision, d.end = writes[i].Revision, d.builder.Len()
	}
}

// Seal returns the whole history. The Draft must not be used afterwards.
func (d *Overlay) Seal() *History {
	return d.builder.Finish(Bounds{Compacted: d.compacted, Head: d.revision})
}

// ForgetTrailingDeletes makes the draft a store that was compacted at its head and then took its
// revision from the newest surviving record, as etcd did before 3.4.32 and 3.5.14.
func (d *Overlay) ForgetTrailingDeletes() {
	whole := d.Seal()
	survivors := NewBuilder(whole.Table)
	for record := range whole.Live(whole.Head) {
		survivors.AddInterned(record)
	}
	kept := survivors.Finish(Bounds{})
	kept.Compacted = kept.Head
	*d = *NewOverlay(AtRevision{History: kept, Revision: kept.Head})
}
