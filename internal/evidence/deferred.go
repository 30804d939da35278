package evidence

import (
	"cmp"
	"context"
	"slices"
)

// outermost is the place of the file that the user sees.
func (o origin) outermost() []string {
	if o.alone != nil {
		return o.alone.place
	}
	return o.place
}

// waiting returns a db that Set.Unpack is yet to get out of its file.
func (o origin) waiting() *File {
	return &File{
		Name: o.place[len(o.place)-1], Path: o.path, Size: o.alone.Size, Modified: o.modified, packedIn: o.alone.Path, place: o.alone.place,
	}
}

// Unpack returns a Set of one backup, with only its own Problems. To close it frees the backup's scratch space. It
// is safe for concurrent use, and needed before any member of a Set that was opened AsBackups is read.
func (s *Set) Unpack(ctx context.Context, m *Files) (*Set, error) {
	backup := *m
	one := &Set{Members: []*Files{&backup}, options: s.options, pageCache: s.pageCache, roots: slices.Clip(s.roots)}
	if backup.set = one; m.DB == nil || m.DB.packedIn == "" {
		return one, nil
	}
	w := &searcher{set: one, ctx: ctx}
	err := w.search(m.DB.packedIn)
	backup.DB, backup.LacksDB = nil, true
	if at := slices.IndexFunc(w.found, func(f found) bool { return f.kind == dbFile }); at >= 0 {
		backup.DB, backup.LacksDB = w.found[at].file, false
	}
	if err == nil {
		err = one.checkLimits()
	}
	if err != nil {
		one.Close()
		return nil, err
	}
	return one, nil
}

// Container is the path of the file that holds this one: itself, or one that is compressed and holds nothing else.
func (f *File) Container() string { return cmp.Or(f.packedIn, f.Path) }

// LikelySize is that of all the member's files. For a db that waits for Unpack, it is a guess.
func (m *Files) LikelySize() (size int64) {
	const usualCompression = 8
	for _, file := range m.All() {
		if size += file.Size; file.packedIn != "" {
			size += file.Size * (usualCompression - 1)
		}
	}
	return size
}
