package rewind

import "slices"

// suspects are the entries at which faults are tried. A fault that shifts the revisions shows within a
// few ties. Any other changes only its own keys, so it can matter only if those are read where the
// cheaper courses have ended.
type suspects struct {
	z *puzzle
	// isEveryEntry is set if some courses have ended at no entry in particular.
	isEveryEntry bool
	isNear       []bool // by position
	isRead       []bool // by slot
}

func newSuspects(z *puzzle) *suspects {
	return &suspects{z: z, isNear: make([]bool, len(z.entries)), isRead: make([]bool, len(z.keys))}
}

// addEndOf adds the entries near to the one that no course of a pass has got past.
func (s *suspects) addEndOf(x *explorer) {
	if s.isEveryEntry = s.isEveryEntry || x.position == 0; s.isEveryEntry {
		return
	}
	near, last := int32(s.z.limits.Near), x.position-1
	for at := last; at < int32(len(s.z.entries)); at++ {
		if at > last+near && x.tiesAt[x.position]-x.tiesAt[at] > near {
			return
		}
		s.isNear[at] = true
		s.eachSlotOf(at, func(key slot) { s.isRead[key] = true })
	}
}

func (s *suspects) include(position int32) (does bool) {
	if s.isEveryEntry || s.isNear[position] {
		return true
	}
	s.eachSlotOf(position, func(at slot) { does = does || s.isRead[at] })
	return does
}

func (s *suspects) eachSlotOf(position int32, visit func(slot)) {
	e := &s.z.entries[position]
	for _, p := range s.z.paths[e.firstPath:e.end] {
		for term := range slices.Values(s.z.terms[p.first:p.end]) {
			visit(term.slot)
		}
	}
}
