package raftlog

import (
	"cmp"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Step is a committed entry, ready to be predicted.
type Step struct {
	request.Request
	Entry wal.Entry
	// Source reads this entry's values again: see keyspace.ValueStore.AddSource.
	Source uint16
}

// Cursor decodes entries. It is not safe for concurrent use.
type Cursor struct {
	// Err is the first failure to read a payload; that entry was returned as wal.Unknown.
	Err    error
	log    *Log
	reader *wal.Reader
	step   Step
}

// Step decodes an entry of log. The result lasts until the next call.
func (c *Cursor) Step(entry *wal.Entry, log *Log) *Step {
	c.step.Entry = *entry
	return c.load(log)
}

// StepAt is Step for the entry at an index from First to Last.
func (c *Cursor) StepAt(entries *Contiguous, index uint64) *Step {
	entries.reach(index)
	c.step.Entry = entries.nearStretch.Entry(index)
	return c.load(entries.nearLog)
}

func (c *Cursor) load(log *Log) *Step {
	if c.log != log {
		c.log, c.reader, c.step.Source = log, log.NewReader(), log.source
	}
	kind := c.step.Entry.Kind
	payload, err := c.reader.Payload(&c.step.Entry)
	if err != nil {
		kind, c.Err = wal.Unknown, cmp.Or(c.Err, err)
	}
	c.step.Load(kind, payload)
	return &c.step
}

// Last returns the entry that was decoded last.
func (c *Cursor) Last() *Step { return &c.step }
