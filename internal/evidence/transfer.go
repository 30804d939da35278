package evidence

import (
	"errors"
	"io"
	"slices"
	"strings"
)

// brokenStream is an archive, or an entry of one, that did not end as it should.
type brokenStream struct {
	path string
	// isCut is set if the bytes before the break are right. Otherwise any of them may be wrong.
	isCut bool
}

func (b brokenStream) holds(file *File) bool {
	return file.Path == b.path || strings.HasPrefix(file.Path, b.path+":")
}

func causeOfBreak(err error) string {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return "the archive is cut off"
	}
	return "the archive is corrupt: " + Cause(err)
}

// cutOff notes that a stream broke. The layers around it then fail too, and make no second Problem.
func (w *searcher) cutOff(from origin, err error) {
	if w.ctx.Err() != nil {
		return
	}
	w.broken = append(w.broken, brokenStream{from.path, errors.Is(err, io.ErrUnexpectedEOF)})
	if !slices.ContainsFunc(w.set.Problems, func(p Problem) bool { return p.IsArchive && strings.HasPrefix(p.Path, from.path) }) {
		problem := from.problem(causeOfBreak(err))
		problem.IsArchive, problem.Path = true, from.path
		w.set.Problems = append(w.set.Problems, problem)
	}
}

// distrustFolder notes that files may be missing from a folder.
func (w *searcher) distrustFolder(place []string) {
	w.incomplete = append(w.incomplete, strings.Join(place, "/"))
}

// markSpoilt marks the files that a broken transfer would make a member look wrong by: those with bytes in doubt,
// and the others of their folders. A backup stands by itself, and its neighbours do not count.
func (w *searcher) markSpoilt() {
	folderOf := func(f found) string { return strings.Join(f.place[:len(f.place)-1], "/") }
	for _, f := range w.found {
		for _, stream := range w.broken {
			if f.file != nil && stream.holds(f.file) {
				f.file.isFromBrokenArchive = true
				if !stream.isCut || f.file.Path == stream.path {
					f.file.isSpoilt, w.incomplete = true, append(w.incomplete, folderOf(f))
				}
			}
		}
	}
	isIncomplete := map[string]bool{}
	for _, folder := range w.incomplete {
		isIncomplete[folder] = true
	}
	for _, f := range w.found {
		isBackup := f.kind == digestFile || f.kind == dbFile && (kindByName(f.place) != dbFile || isFull(f.file.Name))
		if f.file == nil || isBackup || !isIncomplete[folderOf(f)] {
			continue
		}
		f.file.isSpoilt = true
		for i, problem := range w.set.Problems {
			if f.kind != deltaFile && (brokenStream{path: problem.Path}).holds(f.file) {
				w.set.Problems[i].IsOfMember = true
			}
		}
	}
}

// dropSpoilt leaves a member with the files that can be believed, which may be none. It then lacks nothing.
func (m *Files) dropSpoilt() {
	if !slices.ContainsFunc(m.All(), func(f *File) bool { return f.isSpoilt || f.isFromBrokenArchive }) {
		return
	}
	isSpoilt := func(f *File) bool { return f != nil && f.isSpoilt }
	m.LacksDB, m.LacksWAL, m.IsIncomplete = false, false, m.LacksDB || m.LacksWAL || slices.ContainsFunc(m.All(), isSpoilt)
	if isSpoilt(m.DB) || m.DB == nil {
		m.DB, m.Chain = nil, nil
	}
	m.IsDataDir = m.IsDataDir && !m.IsIncomplete
	if isSpoilt(m.Digest) {
		m.Digest = nil
	}
	m.Received, m.Snaps, m.WAL = slices.DeleteFunc(m.Received, isSpoilt), slices.DeleteFunc(m.Snaps, isSpoilt), slices.DeleteFunc(m.WAL, isSpoilt)
	if m.Chain != nil {
		m.Chain.Deltas = slices.DeleteFunc(m.Chain.Deltas, isSpoilt)
	}
}
