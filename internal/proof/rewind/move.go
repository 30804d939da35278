package rewind

import (
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// Action is what a member did with an entry.
type Action uint8

// The actions. The last two are faults.
const (
	Wrote Action = iota
	// HadNothing means that its path has no write, or deletes only what is not there.
	HadNothing
	Refused
	Skipped
	// Unstored means that it wrote, and one key then lost that write: the key is missing, is as it was
	// earlier, or has other bytes.
	Unstored
)

func (a Action) makesRevision() bool { return a == Wrote || a == Unstored }

// move is an action on one path.
type move struct {
	path int32
	// damaged is the key that is Unstored.
	damaged slot
	action  Action
	// keepsOld is set if the damaged key stayed as it was, until a later write.
	keepsOld bool
}

// misses reports whether a write left its key as it was.
func (m move) misses(write *term) bool { return m.keepsOld && write.slot == m.damaged }

// undo turns the facts after a move into those before it. It returns false if the move is impossible.
func (d *draft) undo(m move) bool {
	p := &d.paths[m.path]
	if !m.action.makesRevision() {
		return d.pass(p, m.action)
	}
	writes := d.writesOf(p)
	d.budget -= int64(len(writes) / 4)
	if d.revision <= max(d.revisions.lowest, 1) {
		return false
	}
	if m.action == Unstored && !m.keepsOld {
		d.set(m.damaged, unknown)
	}
	isClaimed := false
	for i := len(writes) - 1; i >= 0; i-- {
		if m.misses(&writes[i]) {
			continue
		}
		after := d.get(writes[i].slot)
		isClaimed = isClaimed || writes[i].kind == put && after.mod.isSingle()
		if !d.set(writes[i].slot, d.before(after, &writes[i])) {
			return false
		}
	}
	if !d.explainsStored(p, m.action == Unstored) {
		return false
	}
	if isClaimed {
		d.ties += int32(d.puzzle.ties[m.path])
	}
	d.revision--
	return d.leavesRevision(writes) && d.assumeGuards(p) && (p.hasPut || d.deletesSomething(p))
}

// redo turns the facts before a move into those after it. It returns false if the move is impossible.
func (d *draft) redo(m move) bool {
	p := &d.paths[m.path]
	if !m.action.makesRevision() {
		return d.pass(p, m.action)
	}
	if !d.assumeGuards(p) || !p.hasPut && !d.deletesSomething(p) {
		return false
	}
	d.revision++
	writes := d.writesOf(p)
	for i := range writes {
		if !m.misses(&writes[i]) && !d.set(writes[i].slot, d.after(d.get(writes[i].slot), &writes[i])) {
			return false
		}
	}
	return m.action != Unstored || m.keepsOld || d.set(m.damaged, d.survivor(m.damaged).or(absent))
}

// pass handles a move that changes no key, and so is the same in both directions.
func (d *draft) pass(p *path, action Action) bool {
	if !d.assumeGuards(p) {
		return false
	}
	if action != HadNothing {
		return action == Refused || p.hasPut || d.deletesSomething(p)
	}
	writes := d.writesOf(p)
	for i := range writes {
		if f := d.get(writes[i].slot); !d.narrow(writes[i].slot, &f, spared(f, &writes[i])) {
			return false
		}
	}
	return true
}

// narrow is set, where the fact has changed.
func (d *draft) narrow(at slot, old *fact, f fact) bool {
	if f == *old {
		return !f.isImpossible()
	}
	return d.set(at, f)
}

// spared returns the states of f that a remove or an expire leaves as they are.
func spared(f fact, deletion *term) fact {
	if deletion.kind == expire && f.mayHold {
		f.lease = f.lease.without(deletion.number)
		f.tidy()
	} else {
		f.dropRecord()
	}
	return f
}

// hit returns the states of f in which a remove or an expire deletes the key.
func hit(f fact, deletion *term) fact {
	if f.mayLack = false; deletion.kind == expire && f.mayHold {
		f.lease = f.lease.within(deletion.number, deletion.number)
		f.tidy()
	}
	return f
}

func (d *draft) after(f fact, write *term) fact {
	if write.kind == put {
		return f.afterPut(write, d.revision)
	}
	after := spared(f, write)
	after.mayLack = after.mayLack || hit(f, write).mayHold
	return after
}

func (d *draft) before(f fact, write *term) fact {
	switch {
	case write.kind == put:
		return f.beforePut(write, d.revision)
	case f.mayLack:
		return spared(f, write).or(hit(present, write))
	}
	return spared(f, write)
}

// deletesSomething requires that one of the keys which a path deletes is there.
func (d *draft) deletesSomething(p *path) bool {
	if p.sweeps {
		return true
	}
	writes, found := d.writesOf(p), -1
	for i := range writes {
		if hit(d.get(writes[i].slot), &writes[i]).mayHold {
			if found >= 0 {
				return true
			}
			found = i
		}
	}
	return found >= 0 && d.set(writes[found].slot, hit(d.get(writes[found].slot), &writes[found]))
}

func (d *draft) assumeGuards(p *path) bool {
	guards := d.guardsOf(p)
	// Of guards that do not all hold, one is known to fail only if no other can.
	canFail, failing := 0, 0
	for i := range guards {
		guard, old := &guards[i], d.get(guards[i].slot)
		f := old
		f.assume(guard, guard.kind == holds)
		switch {
		case guard.kind == holds || guard.kind == lastFails && canFail == 0:
			if !d.narrow(guard.slot, &old, f) {
				return false
			}
		case !f.isImpossible():
			canFail, failing = canFail+1, i
		case guard.kind == lastFails && canFail == 1:
			f = d.get(guards[failing].slot)
			f.assume(&guards[failing], false)
			d.set(guards[failing].slot, f)
		}
		if guard.kind == lastFails {
			canFail = 0
		}
	}
	return true
}

// explainsStored reports whether a path writes every record that the db has of the draft's revision.
func (d *draft) explainsStored(p *path, forgivesOne bool) bool {
	writes := d.writesOf(p)
	for at := d.revisions.storedFrom(d.revision); at < d.db.Len() && d.db.At(at).Revision == d.revision; at++ {
		if record := d.db.At(at); !d.isAmong(record, writes, p.sweeps) {
			if !forgivesOne {
				return false
			}
			forgivesOne = false
		}
	}
	return true
}

func (d *draft) isAmong(record *keyspace.Record, writes []term, sweeps bool) bool {
	at := d.find(record.Key)
	if record.Tombstone {
		return sweeps || at >= 0 && d.changeOf(at) != nil
	}
	return slices.ContainsFunc(writes, func(write term) bool {
		return write.kind == put && write.slot == at && (write.keepsValue || write.value == record.Value)
	})
}

// leavesRevision is called once a revision is undone. No key may still need it.
func (d *draft) leavesRevision(writes []term) bool {
	for i := range writes {
		f := d.get(writes[i].slot)
		if d.revision >= d.db.Compacted {
			d.requireStored(&f, writes[i].slot, d.revision)
		}
		if !d.set(writes[i].slot, f) {
			return false
		}
	}
	return !d.revisions.anyClaimOn(d.revision+1, func(key slot) bool {
		f := d.get(key)
		return f.isImpossible()
	})
}

func (z *puzzle) survivor(at slot) fact { return factOf(z.db.Get(z.keys[at], z.db.Compacted)) }
