package startup_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
)

const pageSize, sectorSize = 4096, 512

// victim is a copy of a data dir, beside an earlier copy of the same member.
type victim struct {
	*testing.T
	*rand.Rand
	dir, earlier string
}

type harm struct {
	name string
	do   func(*victim)
}

var harms = []harm{
	{"none", func(*victim) {}},
	{"page-zeroed", func(v *victim) { v.put(v.db(), v.page(), make([]byte, pageSize)) }},
	{"page-garbage", func(v *victim) { v.put(v.db(), v.page(), v.garbage(pageSize)) }},
	{"page-misplaced", func(v *victim) { v.put(v.db(), v.page(), v.read(v.db())[v.page():][:pageSize]) }},
	{"page-stale", (*victim).stalePage},
	{"page-sector-zeroed", func(v *victim) { v.put(v.db(), v.page()+v.IntN(8)*sectorSize, make([]byte, sectorSize)) }},
	{"page-header-flipped", func(v *victim) { v.flip(v.db(), v.page()+v.IntN(64)) }},
	{"page-flipped", func(v *victim) { v.flip(v.db(), v.page()+v.IntN(pageSize)) }},
	{"meta-zeroed", func(v *victim) { v.put(v.db(), v.IntN(2)*pageSize, make([]byte, pageSize)) }},
	{"metas-flipped", func(v *victim) { v.flip(v.db(), 16+v.IntN(64)); v.flip(v.db(), pageSize+16+v.IntN(64)) }},
	{"freelist", (*victim).freelist},
	{"db-cut", func(v *victim) { v.must(os.Truncate(v.db(), int64(v.page()+v.IntN(2)*v.IntN(pageSize)))) }},
	{"db-gone", func(v *victim) { v.lose(v.db(), "db.orig") }},
	{"db-stale", func(v *victim) { v.must(os.WriteFile(v.db(), v.read(v.earlierDB()), 0o600)) }},

	{"wal-flipped", func(v *victim) { v.flip(v.inWAL(v.segment())) }},
	{"wal-sector-zeroed", func(v *victim) { v.sector(make([]byte, sectorSize)) }},
	{"wal-sector-garbage", func(v *victim) { v.sector(v.garbage(sectorSize)) }},
	{"wal-tail-zeroed", func(v *victim) { path, at := v.nearEnd(); v.put(path, at, make([]byte, 8192)) }},
	{"wal-tail-cut", func(v *victim) { path, at := v.nearEnd(); v.must(os.Truncate(path, int64(at))) }},
	{"segment-gone", func(v *victim) { v.lose(v.segment(), "segment.wal") }},
	{"segment-zeroed", func(v *victim) { path := v.segment(); v.put(path, 0, make([]byte, len(v.used(path)))) }},
	{"segment-renumbered", (*victim).renumber},

	{"snap-flipped", func(v *victim) { v.eachSnap(1, func(path string) { v.flip(path, v.IntN(len(v.read(path)))) }) }},
	{"snap-gone", func(v *victim) { v.eachSnap(1, func(path string) { v.lose(path, "snap.old") }) }},
	{"snaps-gone", func(v *victim) { v.eachSnap(100, func(path string) { v.must(os.Remove(path)) }) }},
}

func (v *victim) must(err error) { v.Helper(); incidenttest.Must(v.T, err) }

func (v *victim) db() string        { return filepath.Join(v.dir, "member/snap/db") }
func (v *victim) earlierDB() string { return filepath.Join(v.earlier, "member/snap/db") }

func (v *victim) read(path string) []byte {
	content, err := os.ReadFile(path)
	v.must(err)
	return content
}

func (v *victim) used(path string) []byte {
	if info, err := os.Stat(path); err == nil && info.Size() > 1<<20 {
		return bytes.TrimRight(fixtures.Used(v.T, path), "\x00")
	}
	return bytes.TrimRight(v.read(path), "\x00")
}

func (v *victim) put(path string, offset int, content []byte) {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	v.must(err)
	_, err = file.WriteAt(content, int64(offset))
	v.must(err)
	v.must(file.Close())
}

func (v *victim) flip(path string, offset int) {
	content := append(v.used(path), make([]byte, offset+1)...)
	v.put(path, offset, []byte{content[offset] ^ 1<<v.IntN(8)})
}

func (v *victim) garbage(size int) []byte {
	content := make([]byte, size)
	for i := range content {
		content[i] = byte(v.Uint32())
	}
	return content
}

// lose removes, empties or renames a file.
func (v *victim) lose(path, otherName string) {
	switch v.IntN(3) {
	case 0:
		v.must(os.Remove(path))
	case 1:
		v.must(os.Truncate(path, 0))
	default:
		v.must(os.Rename(path, filepath.Join(filepath.Dir(path), otherName)))
	}
}

// page returns the offset of a page that was written, in use or free.
func (v *victim) page() int { return (2 + v.IntN((len(v.used(v.db()))-1)/pageSize-1)) * pageSize }

func (v *victim) stalePage() {
	earlier := v.read(v.earlierDB())
	at := (2 + v.IntN((len(v.used(v.earlierDB()))-1)/pageSize-1)) * pageSize
	v.put(v.db(), at, earlier[at:at+pageSize])
}

// freelist has bbolt store one, as its tools do, and then leaves it, zeroes it or changes an entry.
func (v *victim) freelist() {
	db, err := bbolt.Open(v.db(), 0o600, &bbolt.Options{NoSync: true})
	v.must(err)
	v.must(db.Close())
	content, list := v.read(v.db()), uint64(0)
	for _, meta := range []int{16, pageSize + 16} {
		if id := binary.LittleEndian.Uint64(content[meta+32:]); id != ^uint64(0) {
			list = id
		}
	}
	switch at := int(list) * pageSize; v.IntN(3) {
	case 0:
		v.put(v.db(), at, make([]byte, pageSize))
	case 1:
		v.put(v.db(), at+16, binary.LittleEndian.AppendUint64(nil, uint64(v.page()/pageSize)))
	}
}

func (v *victim) files(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(v.dir, "member", pattern))
	v.must(err)
	return paths
}

func (v *victim) segment() string {
	segments := v.files("wal/*.wal")
	return segments[v.IntN(len(segments))]
}

func (v *victim) inWAL(path string) (string, int) { return path, v.IntN(len(v.used(path))) }

func (v *victim) sector(content []byte) {
	path, at := v.inWAL(v.segment())
	v.put(path, at/sectorSize*sectorSize, content)
}

// nearEnd returns a place in the last few records of the log.
func (v *victim) nearEnd() (string, int) {
	segments := v.files("wal/*.wal")
	path := segments[len(segments)-1]
	size := len(v.used(path))
	return path, size - v.IntN(min(size, 64<<v.IntN(7)))
}

// renumber changes a digit of a segment's sequence number or of its index.
func (v *victim) renumber() {
	path := v.segment()
	name := []byte(filepath.Base(path))
	name[[]int{14, 15, 29, 30}[v.IntN(4)]] = "0123456789abcdef"[v.IntN(16)]
	v.must(os.Rename(path, filepath.Join(filepath.Dir(path), string(name))))
}

// eachSnap visits the newest .snap files.
func (v *victim) eachSnap(count int, visit func(path string)) {
	snaps := v.files("snap/*.snap")
	for _, path := range snaps[max(len(snaps)-count, 0):] {
		visit(path)
	}
}

// copyDir copies a data dir, and keeps preallocated space sparse.
func copyDir(t *testing.T, from, to string) {
	v := &victim{T: t, dir: from}
	for _, path := range v.files("*/*") {
		target := filepath.Join(to, strings.TrimPrefix(path, from))
		info, err := os.Stat(path)
		v.must(err)
		v.must(os.MkdirAll(filepath.Dir(target), 0o700))
		var content []byte
		if !strings.HasSuffix(path, ".tmp") {
			content = v.used(path)
		}
		v.must(os.WriteFile(target, content, 0o600))
		v.must(os.Truncate(target, info.Size()))
	}
}

// inflict does the named harms, joined by "+", to a copy of a base's member.
func inflict(t *testing.T, base, dir, names string, seed uint64) {
	v := &victim{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), dir: dir, earlier: filepath.Join(base, "earlier")}
	for name := range strings.SplitSeq(names, "+") {
		for _, h := range harms {
			if h.name == name {
				h.do(v)
			}
		}
	}
}
