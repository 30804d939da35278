package rewind

// revisionIndex answers two questions about a revision that a course can reach. Both are asked for every
// write, which is too often to search.
type revisionIndex struct {
	lowest int64
	// firstStored holds, by revision from lowest on, the position of the db's first record at or after it.
	firstStored []int32
	// lastClaim holds, by revision, 1 + a position in claims, or 0.
	lastClaim []int32
	claims    []claim
}

// claim is a key whose fact can name a revision.
type claim struct {
	slot slot
	// previous is 1 + the position of another claim on the same revision, or 0.
	previous int32
}

func (z *puzzle) indexRevisions() {
	count := min(int64(len(z.entries)+z.limits.Faults*z.limits.Repeat), z.end) + 1
	x := &z.revisions
	x.lowest, x.firstStored, x.lastClaim = z.end-count+1, make([]int32, count), make([]int32, count)
	at := z.db.Search(x.lowest)
	for i := range x.firstStored {
		for at < z.db.Len() && z.db.At(at).Revision < x.lowest+int64(i) {
			at++
		}
		x.firstStored[i] = int32(at)
	}
	add := func(revision int64, key slot) {
		if revision > x.lowest && revision <= z.end {
			x.claims = append(x.claims, claim{key, x.lastClaim[revision-x.lowest]})
			x.lastClaim[revision-x.lowest] = int32(len(x.claims))
		}
	}
	for i := range z.terms {
		if guard := &z.terms[i]; guard.kind == holds && guard.namesRevision() {
			add(guard.number, guard.slot)
		}
	}
	for key := range z.stored {
		if f := &z.stored[key]; f.mayHold && f.create.isSingle() && f.create != f.mod {
			add(f.create.lo, slot(key))
		}
	}
}

// anyClaimOn reports whether matches holds for a key whose fact can name a revision.
func (x *revisionIndex) anyClaimOn(revision int64, matches func(slot) bool) bool {
	for next := x.lastClaim[revision-x.lowest]; next != 0; next = x.claims[next-1].previous {
		if matches(x.claims[next-1].slot) {
			return true
		}
	}
	return false
}

func (x *revisionIndex) storedFrom(revision int64) int { return int(x.firstStored[revision-x.lowest]) }
