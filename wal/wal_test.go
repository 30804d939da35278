package wal_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"testing"

	etcdwal "go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.uber.org/zap"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

const name = "0000000000000000-0000000000000000.wal"

func Example() {
	folder, _ := os.MkdirTemp("", "example")
	defer func() { _ = os.RemoveAll(folder) }()
	_ = fixtures.UnpackTo(folder, "wal-bitflip")
	content, _ := os.ReadFile(folder + "/m2/member/wal/" + name)

	segments := []wal.Segment{{Name: name, File: bytes.NewReader(content), Size: int64(len(content))}}
	opened, err := wal.Open(context.Background(), segments, wal.Options{})
	if err != nil {
		log.Panic(err)
	}
	damage := opened.Damage[0]
	fmt.Println(damage.Reason, "between entries", damage.After, "and", damage.Before)
	// Output: a record fails its checksum between entries 345 and 347
}

func open(t testing.TB, content []byte) *wal.Log {
	segments := []wal.Segment{{Name: name, File: bytes.NewReader(content), Size: int64(len(content))}}
	opened, err := wal.Open(t.Context(), segments, wal.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return opened
}

func entriesOf(log *wal.Log) []wal.Entry { return slices.Collect(log.Between(0, math.MaxUint64)) }

func TestReadsWhatEtcdReads(t *testing.T) {
	for _, variant := range []string{"3.1", "3.2", "3.3", "3.4", "3.5", "3.6", "3.7", "overwritten"} {
		incident := "healthy-" + variant
		folder := fixtures.Unpack(t, incident) + "/m3/member/wal"
		start := &walpb.Snapshot{Index: new(uint64(0)), Term: new(uint64(0))}
		reference, err := etcdwal.OpenForRead(zap.NewNop(), folder, start)
		if err != nil {
			t.Fatal(err)
		}
		_, state, entries, err := reference.ReadAll()
		ours := open(t, fixtures.Used(t, folder+"/"+name))
		held := entriesOf(ours)
		sameExtent := len(entries) == len(held) && state.GetCommit() == ours.HardState.Commit
		if err != nil || !sameExtent || len(ours.Damage) > 0 {
			t.Fatalf("%s: %d entries and %v, etcd %d: %v", incident, len(held), ours.Damage, len(entries), err)
		}
		reader := ours.NewReader()
		for i, want := range entries {
			got := &held[i]
			payload, err := reader.Payload(got)
			same := got.Term == want.GetTerm() && bytes.Equal(payload, want.GetData())
			if err != nil || !same || got.Kind == wal.Unknown {
				t.Errorf("%s: entry %d differs: %v", incident, want.GetIndex(), err)
			}
		}
	}
}

func TestResumesAfterDamage(t *testing.T) {
	content := fixtures.Used(t, fixtures.Unpack(t, "healthy-3.5")+"/m1/member/wal/"+name)
	whole := entriesOf(open(t, content))
	middle, last := whole[100].Offset, whole[len(whole)-1]
	for what, c := range map[string]struct {
		damage func([]byte) []byte
		kind   wal.DamageKind
	}{
		"a hole":         {func(b []byte) []byte { clear(b[middle : middle+1024]); return b }, wal.Corrupt},
		"a huge length":  {func(b []byte) []byte { b[middle+5] = 1; return b }, wal.Corrupt},
		"a changed type": {func(b []byte) []byte { b[middle+9] = 3; return b }, wal.Corrupt},
		"a cut record":   {func(b []byte) []byte { return b[:last.Offset+12] }, wal.TornTail},
	} {
		got := open(t, c.damage(bytes.Clone(content)))
		if len(got.Damage) != 1 || got.Damage[0].Kind != c.kind || len(entriesOf(got)) < len(whole)-12 {
			t.Errorf("%s: %+v, with %d of %d entries", what, got.Damage, len(entriesOf(got)), len(whole))
		}
	}
}

func FuzzFrames(f *testing.F) {
	content := fixtures.Used(f, fixtures.Unpack(f, "healthy-overwritten")+"/m3/member/wal/"+name)
	f.Add(uint32(64), []byte{0, 0, 0, 0, 0, 0, 0, 0}, uint32(0))
	f.Fuzz(func(t *testing.T, at uint32, patch []byte, cut uint32) {
		broken := bytes.Clone(content[:len(content)-int(cut)%len(content)])
		copy(broken[int(at)%len(broken):], patch)
		opened := open(t, broken)
		reader, previous := opened.NewReader(), uint64(0)
		for _, entry := range entriesOf(opened) {
			if _, err := reader.Payload(&entry); err != nil || entry.Index <= previous {
				t.Fatalf("entry %d follows %d: %v", entry.Index, previous, err)
			}
			previous = entry.Index
		}
		_ = opened.EtcdError(t.Context())
	})
}
