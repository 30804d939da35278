package raftlog_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// logOf makes a committed log from one letter for each index: a put of that letter, in term 3 if it is
// a capital and else in term 2; '#' a membership change; '_' an empty entry; '.' a gap.
func logOf(picture string) *raftlog.Log {
	var entries []wal.Entry
	for i, letter := range []byte(picture) {
		entry := wal.Entry{Index: uint64(i + 1), Term: 2, Kind: wal.Put, Fingerprint: [16]byte{letter | 0x20}}
		switch {
		case letter == '.':
			continue
		case letter == '#':
			entry.Kind = wal.ConfChange
		case letter == '_':
			entry.Kind = wal.Empty
		case letter < 'a':
			entry.Term = 3
		}
		entries = append(entries, entry)
	}
	log := &wal.Log{ClusterID: 1, Segments: []wal.Segment{{}}, Stretches: wal.Pack(slices.Values(entries))}
	return &raftlog.Log{Log: log, CommittedTo: uint64(len(picture))}
}

func TestAgree(t *testing.T) {
	conflict := func(shared, count int, first, last uint64) raftlog.Agreement {
		return raftlog.Agreement{Shared: shared, Conflicts: count, FirstConflict: first, LastConflict: last}
	}
	for name, c := range map[string]struct {
		a, b string
		edit func(b *raftlog.Log)
		want raftlog.Agreement
	}{
		"overlapping":       {"abcd", "..cdef", nil, raftlog.Agreement{Shared: 2, Joined: true}},
		"apart":             {"ab", "..cd", nil, raftlog.Agreement{}},
		"other payloads":    {"abcde", "axcye", nil, conflict(3, 2, 2, 4)},
		"other term":        {"abc", "abC", nil, conflict(2, 1, 3, 3)},
		"emptied by backup": {"#a#b", "_a_b", nil, raftlog.Agreement{Shared: 4, Joined: true}},
		"an emptied put":    {"#ab", "#_b", nil, conflict(2, 1, 2, 2)},
		"other cluster":     {"ab", "ab", func(b *raftlog.Log) { b.ClusterID = 2 }, raftlog.Agreement{Shared: 2}},
		"uncommitted tail": {
			"abc", "abX", func(b *raftlog.Log) { b.CommittedTo = 2 }, raftlog.Agreement{Shared: 2, Joined: true},
		},
		"joined by a snapshot": {
			"ab", "..cd", func(b *raftlog.Log) { b.Snapshots = []wal.Snapshot{{Index: 2, Term: 2}} },
			raftlog.Agreement{Joined: true},
		},
	} {
		a, b := logOf(c.a), logOf(c.b)
		if c.edit != nil {
			c.edit(b)
		}
		if got, reversed := raftlog.Agree(a, b), raftlog.Agree(b, a); got != c.want || reversed != c.want {
			t.Errorf("%s: got %+v, and reversed %+v, want %+v", name, got, reversed, c.want)
		}
	}
}

func TestRuns(t *testing.T) {
	for last, want := range map[uint64][]raftlog.Run{
		1: nil, 3: {{2, 3}}, 6: {{2, 4}}, 7: {{2, 4}, {7, 7}}, 99: {{2, 4}, {7, 8}},
	} {
		if got := logOf(".abC..DE").Runs(last); !slices.Equal(got, want) {
			t.Errorf("up to %d, got %v, want %v", last, got, want)
		}
	}
}

func TestCoveringIsTheRunAroundTheIndex(t *testing.T) {
	const length = 12
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		var logs []*raftlog.Log
		var pictures []string
		isHeld := map[uint64]bool{}
		for range 1 + random.IntN(3) {
			picture, committed := []byte("abcdefghijkl"), uint64(length-random.IntN(3))
			for i := range picture {
				if random.IntN(2) == 0 {
					picture[i] = '.'
				} else if uint64(i) < committed {
					isHeld[uint64(i+1)] = true
				}
			}
			log := logOf(string(picture))
			log.CommittedTo, logs, pictures = committed, append(logs, log), append(pictures, string(picture))
		}
		// A run that begins right after the index reaches it too: a db at that index can go on from there.
		index := random.Uint64N(length + 2)
		last := index + 1
		for last > 0 && !isHeld[last] {
			last--
		}
		first := last + 1
		for isHeld[first-1] {
			first--
		}
		for last > 0 && isHeld[last+1] {
			last++
		}
		got := raftlog.Covering(index, logs...)
		if got.First != first || got.Last != last {
			t.Fatalf("%q at %d: got %d to %d, want %d to %d", pictures, index, got.First, got.Last, first, last)
		}
		for at := first; at <= last; at++ {
			if entry, log := got.Entry(at); entry.Fingerprint[0] != 'a'+byte(at-1) || at > log.CommittedTo {
				t.Fatalf("%q: entry %d is %+v", pictures, at, entry)
			}
		}
	}
}
