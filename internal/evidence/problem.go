package evidence

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/base/readahead"
)

// Problem is evidence that exists and could not be examined.
type Problem struct {
	Path, Cause string
	// IsArchive tells a cut-off or corrupt archive from an unreadable file.
	IsArchive bool
	// IsSkipped is set for a file that only its name and its place show to be meant as evidence.
	IsSkipped bool
	// IsBroken is set if the file itself is at fault, and not the permissions or a format that is not read.
	IsBroken bool
	// IsOfMember is set if it concerns the files of a data dir or a WAL dir, and so no backup.
	IsOfMember bool
	// Size and Modified are the file's, where they are known.
	Size     int64
	Modified time.Time
}

// problem returns one of a stream that is broken.
func (o origin) problem(cause string) Problem {
	p := Problem{Path: o.path, Cause: cause, IsBroken: true, Modified: o.modified}
	if o.alone != nil {
		p.Path, p.Size = o.alone.Path, o.alone.Size
	}
	return p
}

// unread is a file that gave no evidence.
type unread struct {
	Problem
	place []string
	// isTelling is set if no sound file of any program is like it, or if it may hide anything.
	isTelling bool
}

var (
	// evidenceName matches how people name backups and archives.
	evidenceName = regexp.MustCompile(`(?i)\.(db|snapshot|snap|tar|tgz|tbz2?|txz|tzst|zip|7z|rar)(\.[a-z0-9]{1,5}){0,2}$|` +
		`^(etcd|snapshot|backup|on-demand)[^.]*(\.(gz|zst|xz|bz2|lz4|gpg|age|enc))?$`)
	// claimingName matches those of them that nothing else has.
	claimingName   = regexp.MustCompile(`(?i)\.(tar(\.(gz|zst|xz|bz2|lz4|lzma|lz))?|tgz|tbz2?|txz|tzst|zip)$|(etcd|snapshot|backup).*\.db$`)
	evidenceFolder = regexp.MustCompile(`(?i)etcd|snapshot|backup`)
	// markerName matches the files that scripts leave empty on purpose.
	markerName = regexp.MustCompile(`(?i)^[._]|(^|[-_.])(lock|pid|done|success|complete|completed|finished|ok|keep|stamp|log|err|out|txt)$`)
	digits     = regexp.MustCompile(`\d+`)
)

// unreadFormats are the packings that are recognised only to be named.
var unreadFormats = []struct{ magic, cause string }{
	{"7z\xbc\xaf\x27\x1c", "it is a 7z archive; unpack it first"},
	{"\x04\x22\x4d\x18", "it is compressed with lz4; unpack it first"},
	{"Rar!\x1a\x07", "it is a RAR archive; unpack it first"},
	{"\x1f\x9d", "it is compressed with compress; unpack it first"},
	{"age-encryption.org/", "it is encrypted with age; decrypt it first"},
	{"Salted__", "it is encrypted with openssl; decrypt it first"},
}

var encryptedName = regexp.MustCompile(`(?i)\.(gpg|pgp|age|enc)$`)

// passOver remembers a file that holds none of etcd's, given its first bytes and the error that ended them.
func (w *searcher) passOver(from origin, head []byte, err error) {
	u := unread{Problem: from.problem(""), place: from.outermost(), isTelling: true}
	u.IsSkipped = true
	format := slices.IndexFunc(unreadFormats, func(f struct{ magic, cause string }) bool { return bytes.HasPrefix(head, []byte(f.magic)) })
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		// A page of other content shows that it is no file of etcd's.
		u.Cause, u.IsSkipped, u.IsArchive, u.isTelling = causeOfBreak(err), false, true, len(head) < 4096
	case len(head) == 0:
		u.Cause = "the file is empty"
	case readahead.AllZero(head):
		u.Cause = "the file reads as zeros"
	case format >= 0:
		u.Cause, u.IsBroken = unreadFormats[format].cause, false
	case encryptedName.MatchString(from.path):
		u.Cause, u.IsBroken = "it is encrypted; decrypt it first", false
	case bytes.HasPrefix(head, []byte("SQLite format 3")):
		return
	case claimingName.MatchString(u.place[len(u.place)-1]):
		u.Cause = "it is not the archive or db that its name says"
	default:
		u.Cause, u.isTelling = "it is named like its neighbours, and holds no etcd data", false
	}
	w.unread = append(w.unread, u)
}

// noteSkipped makes a Problem of each unread file that was meant as evidence. A volume holds many others, so
// that takes a name like that of a backup beside it, or both a telling content and a likely name and place.
func (w *searcher) noteSkipped(members []*Files) {
	// A place is that of what a file holds, so a neighbour may be any of its elements.
	isNear, isAlike, isBesideBackup := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, m := range members {
		for depth := range m.place {
			isNear[path.Join(m.place[:depth]...)] = true
		}
		if m.DB != nil && m.WAL == nil && !m.IsDataDir && m.Chain == nil {
			isBesideBackup[path.Join(m.DB.place[:len(m.DB.place)-1]...)] = true
			for _, shape := range shapesOf(m.DB.place) {
				isAlike[shape] = true
			}
		}
	}
	// As copies/host3/etcd.tgz is to copies/host1/etcd.tgz.
	isCousin := func(place []string) bool {
		last := len(place) - 1
		name, _, _ := strings.Cut(place[last], ".")
		return slices.ContainsFunc(members, func(m *Files) bool {
			return len(m.place) > last && strings.HasPrefix(m.place[last], name) && commonPrefix(m.place, place) >= last-1
		})
	}
	for _, u := range w.unread {
		folder, name := u.place[:len(u.place)-1], u.place[len(u.place)-1]
		if endsWith(folder, ".metadata") {
			continue // k3s keeps a note on each backup there, under the backup's name
		}
		isGiven := len(u.place) == w.base
		isInPlace := len(u.place) == w.base+1 || isNear[path.Join(folder...)] || evidenceFolder.MatchString(path.Join(u.place[min(w.base, len(folder)):]...))
		isLikely := isGiven && u.IsArchive || u.isTelling && (isGiven || (evidenceName.MatchString(name) || !u.IsBroken) && (isInPlace || isCousin(u.place)))
		// An entry that broke with its archive has the archive's Problem.
		if u.IsArchive && slices.ContainsFunc(w.broken, func(b brokenStream) bool { return strings.HasPrefix(u.Path, b.path) }) {
			continue
		}
		// As m3 is to m1. It is the member itself if only a part of that is empty.
		isItself, isSibling := false, false
		for _, m := range members {
			common := commonPrefix(m.place, u.place)
			isItself = isItself || common == len(u.place)
			isSibling = isSibling || common == len(folder) && len(m.place) > common &&
				digits.ReplaceAllString(m.place[common], "0") == digits.ReplaceAllString(name, "0")
		}
		isLikely = isLikely && !u.IsOfMember || u.isTelling && !isItself && (isSibling || u.IsOfMember)
		// Among backups, a file has to look like something else not to count.
		isLikely = isLikely || w.set.options.AsBackups && u.isTelling && isBesideBackup[path.Join(folder...)] && !markerName.MatchString(name)
		if isLikely || slices.ContainsFunc(shapesOf(u.place), func(shape string) bool { return isAlike[shape] }) {
			w.set.Problems = append(w.set.Problems, u.Problem)
		}
	}
}

// shapesOf returns what a file has in common with others of its series: its path less the numbers, and its
// folder with its extension.
func shapesOf(place []string) []string {
	last := len(place) - 1
	name := archiveSuffix.ReplaceAllString(place[last], "")
	shapes := []string{digits.ReplaceAllString(path.Join(path.Join(place[:last]...), name), "0")}
	if extension := path.Ext(name); strings.EqualFold(extension, ".db") {
		shapes = append(shapes, path.Join(place[:last]...)+"/*"+extension)
	}
	return shapes
}

// noteUnfinished finds the backups of a folder that were begun, and are not there.
func (w *searcher) noteUnfinished(folder string, entries []fs.DirEntry) {
	has := func(prefix string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !e.IsDir() && strings.HasPrefix(e.Name(), prefix) })
	}
	for _, entry := range entries {
		problem := Problem{Path: filepath.Join(folder, entry.Name()), IsSkipped: true}
		when, isOpenShifts := strings.CutPrefix(strings.TrimSuffix(entry.Name(), ".tar.gz"), "static_kuberesources_")
		switch {
		case w.onText != nil:
			continue
		case isOpenShifts && w.set.options.AsBackups && !has("snapshot_"+when):
			problem.Cause, problem.IsBroken = "the snapshot that belongs to it is missing", true
		case entry.IsDir() && isUploadFolder(entry.Name()) && !has(strings.TrimSuffix(entry.Name(), ".chunk")):
			problem.Cause = "it holds the chunks of an upload that did not finish"
		default:
			continue
		}
		w.set.Problems = append(w.set.Problems, problem)
	}
}
