package keyspace

// FirstBreak returns the first revision above the compaction point that is absent, or whose
// records do not follow from the ones before; 0 if there is none. This needs no peer and no log.
// unbroken is a history that is known to have no break, or nil; what it shares is not checked again.
func (h *History) FirstBreak(unbroken *History) int64 {
	from, last := h.Search(h.Compacted+1), &Record{Revision: h.Compacted}
	isComparable := unbroken != nil && unbroken.Compacted == h.Compacted && len(unbroken.Lost) == 0
	if isComparable && h.Shared(unbroken) > from {
		from = h.Shared(unbroken)
		last = h.At(from - 1)
	}
	for i := from; i < h.Len(); i++ {
		record := h.At(i)
		if !h.LostIn(last.Revision, record.Revision) {
			if record.Revision > last.Revision+1 {
				return last.Revision + 1
			}
			nextSub := int32(0)
			if record.Revision == last.Revision {
				nextSub = last.Sub + 1
			}
			if record.Sub != nextSub {
				return record.Revision
			}
		}
		if !h.continuesKey(record, h.before(i)) {
			return record.Revision
		}
		last = record
	}
	return 0
}

var neverWritten = &Record{Revision: 1, Tombstone: true}

func (h *History) continuesKey(record, before *Record) bool {
	if before == nil {
		before = neverWritten
	}
	// Compaction may have erased a put that followed this deletion: see HasDoubtfulTombstone.
	mayHideAPut := before.Tombstone && before.Revision == h.Compacted && h.Compacted > 1
	switch {
	case mayHideAPut || h.LostIn(before.Revision, record.Revision):
		return true
	case record.Tombstone:
		return !before.Tombstone
	case before.Tombstone:
		return record.Create == record.Revision && record.Version == 1
	}
	return record.Create == before.Create && record.Version == before.Version+1
}

// HasDoubtfulTombstone reports whether the key's deletion at exactly the compaction point was
// kept. If that revision also put the key again, etcd since 3.4.34 and 3.5.16 erases the put.
func (h *History) HasDoubtfulTombstone(key KeyID) bool {
	record := h.Last(key, h.Compacted)
	return record != nil && record.Tombstone && record.Revision == h.Compacted
}
