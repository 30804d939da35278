package page

// Set is some pages of a file, in one bit each.
type Set []uint64

func (f *File) newSet() Set { return make(Set, f.Pages()/64+1) }

// Has reports whether a page is in the set.
func (s Set) Has(id uint64) bool { return id/64 < uint64(len(s)) && s[id/64]&(1<<(id%64)) != 0 }

func (s Set) add(id uint64) { s[id/64] |= 1 << (id % 64) }
