package rewind

import (
	"iter"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
)

// Cost ranks explanations. The cheapest that gives the db is believed.
type Cost uint8

// The costs. One fault goes before a run of skipped writes, and that before two faults.
const (
	costOfFault Cost = 2
	costOfRun   Cost = 3
)

// explorer makes the first pass: it undoes the entries from the last to the first, in every way
// whose faults cost at most its limit.
type explorer struct {
	*beam
	limit   Cost
	lattice lattice
	// position is that of the earliest entry which some course has got past.
	position int32
	// isSuspect is set if a fault may be tried at the next entry.
	isSuspect bool
	// tiesAt holds, by position, the ties of the leading branch once it had got past that entry.
	tiesAt []int32
}

// explore goes back until the script's start, until no course is left, or until the budget is spent.
func (z *puzzle) explore(limit Cost, suspects *suspects) *explorer {
	// Most edges lead nowhere, which shows within a few entries. They are removed a batch at a time.
	const batch = 1 << 13
	var oldLeases []int64
	for position, e := range z.entries {
		if z.isOldRevoke(int32(position), e.firstPath) {
			oldLeases = append(oldLeases, e.lease)
		}
	}
	x := &explorer{beam: z.newBeam(oldLeases), limit: limit, position: int32(len(z.entries))}
	x.lattice, x.tiesAt = make(lattice, 0, len(z.entries)+2*batch), make([]int32, len(z.entries))
	for settled := 0; x.position > 0 && !z.hasRunOut(); x.position-- {
		x.isSuspect = limit > 0 && suspects.include(x.position-1)
		for i := range x.branches {
			on := &x.branches[i]
			x.undoEntry(on, on.node, nil)
			if x.isSuspect && on.cost+costOfFault <= limit {
				x.undoRepeats(on, on.node, x.position-1, nil)
			}
		}
		if len(x.next) == 0 {
			x.branches = nil
			return x
		}
		if x.cross(true); z.isOldRevoke(x.position-1, z.entries[x.position-1].firstPath) {
			x.revokes--
		}
		x.tiesAt[x.position-1] = x.branches[0].ties
		if len(x.lattice) >= settled+batch {
			x.lattice = x.lattice[:settled+len(x.lattice[settled:].keepReached(x.nodes(), true))]
			if settled = len(x.lattice); z.ctx.Err() != nil {
				z.budget = -1
			}
		}
	}
	return x
}

// moves yields what a member may have done with an entry, with the two faults if they are allowed.
func (x *explorer) moves(on *branch, position int32, canSkip, canLose bool) iter.Seq[move] {
	return func(yield func(move) bool) {
		e := &x.entries[position]
		for id := e.firstPath; id < e.end; id++ {
			p := &x.paths[id]
			hasWrites := p.end > p.writes || p.sweeps
			mayWrite := hasWrites && p.isRefused != model.Yes
			isOpen := [...]bool{
				Wrote:      mayWrite,
				HadNothing: !p.hasPut && p.isRefused != model.Yes,
				Refused:    p.isRefused != model.No,
				Skipped:    canSkip && hasWrites && p.isRefused == model.No,
			}
			for action, isOpen := range isOpen {
				if isOpen && !yield(move{path: id, action: Action(action)}) {
					return
				}
			}
			if canLose && mayWrite && on.revision <= x.db.Compacted && !x.losses(on, id, yield) {
				return
			}
		}
	}
}

// losses yields the ways in which one key may not show a path's write. Damage that a later write has
// covered is tried only as a lost key, or as a write that left no trace: any other could explain everything.
func (x *explorer) losses(on *branch, id int32, yield func(move) bool) bool {
	writes := x.writesOf(&x.paths[id])
	for i := range writes {
		write, m := &writes[i], move{path: id, action: Unstored, damaged: writes[i].slot}
		f, survivor := x.read(on, write.slot), x.survivor(write.slot)
		// isDamaged is set if the key may be missing, or have a record that the write did not leave.
		isDamaged, isSurvivor := false, f.mayHold && survivor.mayHold && f.mod == survivor.mod
		if write.kind == put {
			before := f.beforePut(write, on.revision)
			before.notAfter(on.revision - 1)
			isDamaged = f.mayLack || isSurvivor && (before.isImpossible() || write.keepsValue || write.keepsLease)
			m.keepsOld = f.mayHold && f.mod.lo < on.revision
		} else {
			m.keepsOld = hit(f, write).mayHold
			isDamaged = isSurvivor && m.keepsOld
		}
		if m.keepsOld && !isSurvivor && !yield(m) {
			return false
		}
		if m.keepsOld = false; isDamaged && !yield(m) {
			return false
		}
	}
	return true
}

// undoEntry tries every move of the next entry on a branch. If the branch has undone a repetition
// first, origin is where it stood before that.
func (x *explorer) undoEntry(on *branch, origin node, again *repetition) {
	costOfSkip := [...]Cost{costOfFault, costOfRun - costOfFault, 0}[on.skips]
	canSkip := again == nil && (x.isSuspect || on.skips > 0) && on.cost+costOfSkip <= x.limit
	canLose := again == nil && x.isSuspect && on.cost+costOfFault <= x.limit
	for m := range x.moves(on, x.position-1, canSkip, canLose) {
		d := &x.draft
		if d.begin(on); !d.undo(m) {
			continue
		}
		before := node{revision: d.revision, cost: on.cost}
		switch m.action {
		case Skipped:
			before.cost, before.skips = on.cost+costOfSkip, min(on.skips+1, 2)
		case Unstored:
			before.cost += costOfFault
		case HadNothing, Refused:
			before.skips = on.skips
		case Wrote:
		}
		if before.skips == 1 && before.cost == x.limit {
			before.skips = 0 // it cannot afford a run, so it need not be kept apart
		}
		x.arrive(d.result(before))
		x.lattice = append(x.lattice, edge{before, origin, m, x.position - 1, again})
	}
}

// undoRepeats tries that the entries up to the next one were applied a second time. later holds the
// moves of those after position.
func (x *explorer) undoRepeats(on *branch, origin node, position int32, later *repetition) {
	if position < 0 || x.position-position > int32(x.limits.Repeat) {
		return
	}
	if x.entries[position].lease != 0 { // the lease is gone by the second time
		x.undoRepeats(on, origin, position-1, later)
		return
	}
	for m := range x.moves(on, position, false, false) {
		d := &x.draft
		if d.begin(on); !d.undo(m) {
			continue
		}
		// A second application ties nothing: the first could have made the same record.
		d.ties = on.ties
		earlier := d.result(node{revision: d.revision, cost: origin.cost + costOfFault})
		run := &repetition{m, position, later}
		if m.action == Wrote {
			x.undoEntry(&earlier, origin, run)
		}
		x.undoRepeats(&earlier, origin, position-1, run)
		x.release(earlier.own)
	}
}
