package history

// Draft continues a Moment with revisions that no db holds. Its View shows the newest.
type Draft struct {
	*View
	builder   *Builder
	compacted int64
}

// NewDraft starts from base, which it does not change.
func NewDraft(base Moment) *Draft {
	builder := Fork(base.History, base.History.Search(base.At+1))
	return &Draft{View: NewView(Moment{builder.history, base.At}), builder: builder, compacted: base.History.Compacted}
}

// Append adds the records of the next revision.
func (d *Draft) Append(writes []Record) {
	for i := range writes {
		d.builder.AddInterned(&writes[i])
		d.revision, d.end = writes[i].Revision, d.builder.Len()
	}
}

// Seal returns the whole history. The Draft must not be used afterwards.
func (d *Draft) Seal() *History {
	return d.builder.Finish(Bounds{Compacted: d.compacted, Head: d.revision})
}

// ForgetTrailingDeletes makes the draft a store that was compacted at its head and then took its
// revision from the newest surviving record, as etcd did before 3.4.32 and 3.5.14.
func (d *Draft) ForgetTrailingDeletes() {
	whole := d.Seal()
	survivors := NewBuilder(whole.Catalog)
	for record := range whole.Live(whole.Head) {
		survivors.AddInterned(record)
	}
	kept := survivors.Finish(Bounds{})
	kept.Compacted = kept.Head
	*d = *NewDraft(Moment{History: kept, At: kept.Head})
}
