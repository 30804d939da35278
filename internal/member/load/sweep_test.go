package load_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/fixtures/synthetic"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/load"
)

const pageSize = 4096

// sealed gives a db the meta pages and the checksum of a saved snapshot.
func sealed(db []byte) []byte {
	const metaStart, txID, metaEnd = 16, 64, 80
	db = bytes.Clone(db[:len(db)/pageSize*pageSize])
	older, newer := db[:metaEnd], db[pageSize:pageSize+metaEnd]
	if binary.LittleEndian.Uint64(older[txID:]) > binary.LittleEndian.Uint64(newer[txID:]) {
		older, newer = newer, older
	}
	copy(older[metaStart:], newer[metaStart:])
	sum := sha256.Sum256(db)
	return append(db, sum[:]...)
}

// inOnePassAndTwo requires the same result of both, and returns how often the first read the file.
func inOnePassAndTwo(t *testing.T, content []byte) (passes float64, isSound bool) {
	t.Helper()
	path := t.TempDir() + "/backup.db"
	incidenttest.Must(t, os.WriteFile(path, content, 0o600))
	set, table := incidenttest.Open(t, path), keyspace.NewKeyTable()
	file := set.Members[0].DB
	before := file.BytesRead()
	got := loadAll(t, set, table, load.Options{InOnePass: true})[0].DB
	passes = float64(file.BytesRead()-before) / float64(file.Size)
	want := loadAll(t, set, table, load.Options{})[0].DB
	requireSameDB(t, got, want)
	if got.BadChecksum != want.BadChecksum || got.Saved != want.Saved {
		t.Errorf("the checksum is bad: %v, and in two passes %v", got.BadChecksum, want.BadChecksum)
	}
	return passes, len(want.Damage) == 0 && !want.BadChecksum
}

func TestOnePassReadsASoundBackupOnce(t *testing.T) {
	deep := t.TempDir()
	_, err := synthetic.Cluster{Puts: 20_000, HotKeys: 15_000, Compacted: 18_000, ValueSize: 900}.Write(deep)
	incidenttest.Must(t, err)
	for _, path := range []string{fixtures.Unpack(t, "kubernetes-aged") + "/m1/member/snap/db", deep + "/m1/member/snap/db"} {
		if passes, isSound := inOnePassAndTwo(t, sealed(fixtures.Used(t, path))); passes > 1.3 || !isSound {
			t.Errorf("%s was read %.2f times; it is sound: %v", path, passes, isSound)
		}
	}
}

func TestOnePassChangesNoResult(t *testing.T) {
	for _, name := range []string{"healthy-backup", "backup-bitflip"} {
		content, err := os.ReadFile(fixtures.Unpack(t, name) + "/backup.db")
		incidenttest.Must(t, err)
		if _, isSound := inOnePassAndTwo(t, content); isSound != (name == "healthy-backup") {
			t.Errorf("%s is sound: %v", name, isSound)
		}
	}
	// The checksum is made after the damage, as when a damaged member is backed up.
	db, random, damaged := fixtures.Used(t, fixtures.Unpack(t, "kubernetes-aged")+"/m1/member/snap/db"), rand.New(rand.NewPCG(1, 1)), 0
	pages := slices.Collect(slices.Chunk(db, pageSize))[2:]
	branches := slices.DeleteFunc(slices.Clone(pages), func(page []byte) bool { return binary.LittleEndian.Uint16(page[8:]) != 1 })
	for round := range 150 {
		page := pages[random.IntN(len(pages))]
		at := random.IntN(120)
		if round%2 == 0 {
			page, at = branches[random.IntN(len(branches))], random.IntN(pageSize/2)
		}
		bit := byte(1) << random.IntN(8)
		page[at] ^= bit
		if _, isSound := inOnePassAndTwo(t, sealed(db)); !isSound {
			damaged++
		}
		page[at] ^= bit
	}
	if damaged < 15 {
		t.Errorf("only %d changes were damage", damaged)
	}
}
