package wal_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	etcdwal "go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// writeWithOverwrites has each new term replace some of the last entries. It returns the segment,
// the entries that count, and the number that were replaced.
func writeWithOverwrites(t *testing.T, random *rand.Rand) (content []byte, entries []*raftpb.Entry, replaced int) {
	folder := filepath.Join(t.TempDir(), "wal")
	writer, err := etcdwal.Create(zap.NewNop(), folder, []byte{0x08, 1, 0x10, 1})
	if err != nil {
		t.Fatal(err)
	}
	writer.SetUnsafeNoFsync()
	for term := uint64(1); term <= 8 && err == nil; term++ {
		kept := max(0, len(entries)-random.IntN(1500))
		if random.IntN(3) == 0 {
			kept = max(0, kept&^1023-1) // the next index opens a stretch
		}
		entries, replaced = entries[:kept], replaced+len(entries)-kept
		for range 1 + random.IntN(2500) {
			entries = append(entries, &raftpb.Entry{
				Term: new(term), Index: new(uint64(len(entries) + 1)), Data: fmt.Append(nil, random.Uint64()),
			})
		}
		err = writer.Save(&raftpb.HardState{Term: new(term)}, entries[kept:])
	}
	if closeErr := writer.Close(); err != nil || closeErr != nil {
		t.Fatal(err, closeErr)
	}
	return fixtures.Used(t, filepath.Join(folder, name)), entries, replaced
}

func TestOverwritesAcrossStretches(t *testing.T) {
	for seed := range uint64(10) {
		content, want, replaced := writeWithOverwrites(t, rand.New(rand.NewPCG(seed, 0)))
		opened := open(t, content)
		got, reader := entriesOf(opened), opened.NewReader()
		if len(got) != len(want) || len(opened.Overwritten) != replaced || len(opened.Damage) > 0 {
			t.Fatalf("seed %d: %d entries and %d replaced, want %d and %d: %v",
				seed, len(got), len(opened.Overwritten), len(want), replaced, opened.Damage)
		}
		for i, entry := range got {
			payload, err := reader.Payload(&entry)
			same := entry.Term == want[i].GetTerm() && bytes.Equal(payload, want[i].GetData())
			if err != nil || !same || *opened.Find(uint64(i + 1)) != entry {
				t.Fatalf("seed %d: entry %d differs: %v", seed, i+1, err)
			}
		}
		if packed := (&wal.Log{Stretches: wal.Pack(slices.Values(got))}); !slices.Equal(entriesOf(packed), got) {
			t.Errorf("seed %d: Pack changed the entries", seed)
		}
	}
}

func TestEntriesStayInOrderAfterASnapshotWithinThem(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "wal")
	writer, err := etcdwal.Create(zap.NewNop(), folder, []byte{0x08, 1, 0x10, 1})
	if err != nil {
		t.Fatal(err)
	}
	save := func(term, index uint64) error {
		entries := []*raftpb.Entry{{Term: &term, Index: &index}}
		return writer.Save(&raftpb.HardState{Term: &term, Commit: &index}, entries)
	}
	for index := range uint64(9) {
		err = errors.Join(err, save(2, index+1))
	}
	snapshot := &walpb.Snapshot{Index: new(uint64(5)), Term: new(uint64(3)), ConfState: &raftpb.ConfState{}}
	if err := errors.Join(err, writer.SaveSnapshot(snapshot), save(3, 6), writer.Close()); err != nil {
		t.Fatal(err)
	}
	if got := entriesOf(open(t, fixtures.Used(t, filepath.Join(folder, name)))); len(got) != 6 || got[5].Term != 3 {
		t.Errorf("got %v", got)
	}
}
