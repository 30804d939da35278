package keyspace

// Unordered collects records in runs. Each run is in revision order, and the runs come in any order.
// After Reset it can be used again, which saves a series of dbs from growing its lists each time.
type Unordered struct {
	table   *KeyTable
	records []Record
	runs    []run
	// waiting has the keys of the last records, which are not interned yet.
	waiting batch
}

// run is the records [from, to), and the number that ranks them among the runs.
type run struct{ rank, from, to int32 }

// Reset drops all records.
func (u *Unordered) Reset(table *KeyTable) {
	u.table, u.records, u.runs = table, u.records[:0], u.runs[:0]
	u.waiting.clear()
}

// Len is the number of records so far.
func (u *Unordered) Len() int { return len(u.records) }

// Add appends a record of a key to the run of a rank, for the caller to fill in before the next call.
// The records of one run must come together.
func (u *Unordered) Add(rank int, key []byte) *Record {
	if u.waiting.isFull() {
		u.intern()
	}
	at := int32(len(u.records))
	if len(u.runs) == 0 || u.runs[len(u.runs)-1].rank != int32(rank) {
		u.runs = append(u.runs, run{rank: int32(rank), from: at})
	}
	u.runs[len(u.runs)-1].to = at + 1
	u.waiting.add(key)
	u.records = append(u.records, Record{})
	return &u.records[at]
}

func (u *Unordered) intern() {
	records := u.records[len(u.records)-len(u.waiting.ends):]
	for i, id := range u.waiting.intern(u.table) {
		records[i].Key = id
	}
}

// Sorted returns a Builder that has all the records.
func (u *Unordered) Sorted() *Builder {
	u.intern()
	highest := int32(0)
	for _, r := range u.runs {
		highest = max(highest, r.rank)
	}
	byRank := make([]run, highest+1)
	for _, r := range u.runs {
		byRank[r.rank] = r
	}
	b := NewBuilder(u.table)
	for _, r := range byRank {
		for at := r.from; at < r.to; at++ {
			*b.records.add() = u.records[at]
		}
	}
	b.history.records = b.records
	for position := range b.Len() {
		b.history.index(position)
	}
	return b
}
