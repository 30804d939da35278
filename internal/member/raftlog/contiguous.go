package raftlog

import (
	"slices"
	"sort"

	"github.com/etcd-forensics/etcd-forensics/wal"
)

// part is a run of one log's entries.
type part struct {
	Run
	log *Log
	// stretches are the log's own, or the overwritten entries that With has put in their place.
	stretches []wal.Stretch
}

// Contiguous is the committed entries First to Last, without a gap. It is empty if Last < First.
// It is not safe for concurrent use.
type Contiguous struct {
	First, Last uint64
	parts       []part
	// near is the part of a stretch that the last lookup ended in.
	near        Run
	nearStretch *wal.Stretch
	nearLog     *Log
}

// Covering builds the longest run of entries that reaches index, or failing that the last one before it.
// Where several logs hold an entry, the earlier in logs is used.
func Covering(index uint64, logs ...*Log) *Contiguous {
	var runs []part
	for _, log := range logs {
		for _, run := range log.Runs(log.CommittedTo) {
			if log.HasPayloads() {
				runs = append(runs, part{run, log, log.Stretches})
			}
		}
	}
	start := uint64(0)
	for _, run := range runs {
		if run.First <= index+1 {
			start = max(start, min(run.Last, max(index, run.First)))
		}
	}
	c := &Contiguous{First: start + 1, Last: start}
	for c.extend(runs, c.First-1) {
	}
	for c.extend(runs, c.Last+1) {
	}
	return c
}

// extend grows c by the first run that holds index, which is next to c. It reports whether there is one.
func (c *Contiguous) extend(runs []part, index uint64) bool {
	at := slices.IndexFunc(runs, func(run part) bool { return run.Holds(index) })
	if at < 0 {
		return false
	}
	run := runs[at]
	if index < c.First {
		run.Last = index
		c.parts, c.First = slices.Insert(c.parts, 0, run), run.First
	} else {
		run.First = index
		c.parts, c.Last = append(c.parts, run), run.Last
	}
	return true
}

// Clone returns a copy for another goroutine.
func (c *Contiguous) Clone() *Contiguous {
	return &Contiguous{First: c.First, Last: c.Last, parts: c.parts}
}

// Covers reports whether c holds every entry after index after, up to last.
func (c *Contiguous) Covers(after, last uint64) bool {
	return last <= after || c.First <= after+1 && last <= c.Last
}

// FromGenesis reports whether c starts from an empty store.
func (c *Contiguous) FromGenesis() bool {
	isRestored := func(p part) bool { return p.log.RestoredAt != 0 }
	return c.First == 1 && len(c.parts) > 0 && !slices.ContainsFunc(c.parts, isRestored)
}

// Entry returns the entry at an index from First to Last and the log that holds it; otherwise nil.
func (c *Contiguous) Entry(index uint64) (*wal.Entry, *Log) {
	if !c.reach(index) {
		return nil, nil
	}
	return new(c.nearStretch.Entry(index)), c.nearLog
}

// Kind returns the kind of the entry at an index from First to Last.
func (c *Contiguous) Kind(index uint64) wal.Kind {
	c.reach(index)
	return c.nearStretch.Kind(index)
}

// reach makes near hold index, if c does.
func (c *Contiguous) reach(index uint64) bool { return c.near.Holds(index) || c.seek(index) }

func (c *Contiguous) seek(index uint64) bool {
	for _, p := range c.parts {
		if p.Holds(index) {
			s := stretchOf(p.stretches, index)
			c.near, c.nearStretch, c.nearLog = Run{max(p.First, s.First), min(p.Last, s.Last)}, s, p.log
			return true
		}
	}
	return false
}

// stretchOf returns the stretch that holds index, or nil.
func stretchOf(stretches []wal.Stretch, index uint64) *wal.Stretch {
	at := sort.Search(len(stretches), func(i int) bool { return stretches[i].Last >= index })
	if at == len(stretches) || stretches[at].First > index {
		return nil
	}
	return &stretches[at]
}

// With returns a copy in which consecutive entries of log replace those at their indexes.
func (c *Contiguous) With(log *Log, entries []wal.Entry) *Contiguous {
	replaced := Run{entries[0].Index, entries[len(entries)-1].Index}
	with := &Contiguous{First: c.First, Last: c.Last, parts: []part{{replaced, log, wal.Pack(slices.Values(entries))}}}
	for _, p := range c.parts {
		before, after := p, p
		before.Last, after.First = min(p.Last, replaced.First-1), max(p.First, replaced.Last+1)
		with.parts = append(with.parts, before, after)
	}
	return with
}
