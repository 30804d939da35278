package chain

import (
	"cmp"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/replay"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

type part struct {
	log     *Log
	entries []wal.Entry
}

// Chain is the committed entries First to Last, without a gap. It is empty if Last < First.
type Chain struct {
	First, Last uint64
	parts       []part
}

// Around builds the longest chain that reaches index, or failing that the last one before it.
// Where several logs hold an entry, the earlier in logs is used.
func Around(index uint64, logs ...*Log) *Chain {
	var runs []part
	for _, log := range logs {
		for _, entries := range log.Runs() {
			if log.HasPayloads() {
				runs = append(runs, part{log, entries})
			}
		}
	}
	start := uint64(0)
	for _, run := range runs {
		if run.first() <= index+1 {
			start = max(start, min(run.last(), max(index, run.first())))
		}
	}
	c := &Chain{First: start + 1, Last: start}
	for c.extend(runs, c.First-1) {
	}
	for c.extend(runs, c.Last+1) {
	}
	return c
}

func (p part) first() uint64 { return p.entries[0].Index }
func (p part) last() uint64  { return p.entries[len(p.entries)-1].Index }

// extend adds, from the first run that holds index, all that lies on that side of the chain.
func (c *Chain) extend(runs []part, index uint64) bool {
	at := slices.IndexFunc(runs, func(run part) bool { return run.first() <= index && index <= run.last() })
	if at < 0 {
		return false
	}
	run := runs[at]
	if position := index - run.first(); index < c.First {
		run.entries = run.entries[:position+1]
		c.parts, c.First = slices.Insert(c.parts, 0, run), run.first()
	} else {
		run.entries = run.entries[position:]
		c.parts, c.Last = append(c.parts, run), run.last()
	}
	return true
}

// Covers reports whether the chain holds every entry after index after, up to last.
func (c *Chain) Covers(after, last uint64) bool {
	return last <= after || c.First <= after+1 && last <= c.Last
}

// FromGenesis reports whether the chain starts from an empty store.
func (c *Chain) FromGenesis() bool {
	return c.First == 1 && len(c.parts) > 0 && !slices.ContainsFunc(c.parts, func(p part) bool { return p.log.RestoredAt != 0 })
}

// Entry returns the entry at an index from First to Last, and the log that holds it.
func (c *Chain) Entry(index uint64) (*wal.Entry, *Log) {
	for _, p := range c.parts {
		if p.first() <= index && index <= p.last() {
			return &p.entries[index-p.first()], p.log
		}
	}
	return nil, nil
}

// With returns a chain in which consecutive entries of log replace those at their indexes.
func (c *Chain) With(log *Log, entries []wal.Entry) *Chain {
	return &Chain{First: c.First, Last: c.Last, parts: append([]part{{log, entries}}, c.parts...)}
}

// Cursor decodes entries. It is not safe for concurrent use.
type Cursor struct {
	// Err is the first failure to read a payload; that entry was returned as wal.Unknown.
	Err    error
	log    *Log
	reader *wal.Reader
	step   replay.Step
}

// Step decodes an entry of log. The result lasts until the next call.
func (c *Cursor) Step(entry *wal.Entry, log *Log) *replay.Step {
	if c.log != log {
		c.log, c.reader = log, log.NewReader()
	}
	kind := entry.Kind
	payload, err := c.reader.Payload(entry)
	if err != nil {
		kind, c.Err = wal.Unknown, cmp.Or(c.Err, err)
	}
	c.step.Entry, c.step.Source = entry, log.source
	c.step.Load(kind, payload)
	return &c.step
}
