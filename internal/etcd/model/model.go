package model

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Model predicts entries. It is not safe for concurrent use.
type Model struct {
	Table *keyspace.KeyTable
	// Member is the ID of the member that applies the entries, if known.
	Member uint64
	// Err is the first failure to read a value that a comparison needed.
	Err error
	// AskedForMember is set once a prediction has depended on Member.
	AskedForMember bool

	step    *raftlog.Step
	view    *keyspace.View
	control *ControlState
	effect  Effect
	chosen  []*request.Op    // the puts, deletes and ranges on the path that the compares chose
	keys    []keyspace.KeyID // reused by each lookup of several keys
	// written finds a key's last record in effect.Writes. It is nil until that list is too long to search.
	written map[keyspace.KeyID]int
	// noKeys is the view of Refuses.
	noKeys *keyspace.View
}

// NewModel returns a Model for a member, whose ID is 0 if it is not known.
func NewModel(table *keyspace.KeyTable, member uint64) *Model {
	// The lists start large, so that those of two Models on different cores share no cache line.
	const room = 64
	return &Model{
		Table: table, Member: member, chosen: make([]*request.Op, 0, room), keys: make([]keyspace.KeyID, 0, room),
		effect: Effect{Writes: make([]keyspace.Record, 0, room)},
	}
}

// Predict says what step does to the keys in view. It changes neither view nor control; the result
// lasts until the next call.
func (m *Model) Predict(step *raftlog.Step, view *keyspace.View, control *ControlState) *Effect {
	m.step, m.view, m.control, m.chosen = step, view, control, m.chosen[:0]
	m.effect = Effect{Writes: m.effect.Writes[:0], Idle: NoKeys}
	m.written = nil
	switch step.Kind {
	case wal.Put, wal.Delete, wal.Txn:
		m.effect.Idle = NothingMatched
		m.choose(&step.Op, 0)
		m.checkAlarms()
		m.checkPermissions()
		if m.checkChosen() {
			m.execute()
		}
	case wal.LeaseRevoke:
		m.revoke()
	case wal.LeaseGrant:
		m.checkAlarms()
		m.checkGrant()
	case wal.Compaction:
		m.checkAlarms()
		if step.Revision > view.Revision() || step.Revision <= control.compactedAtLeast {
			m.effect.refuse(BadRevision, always)
		}
	case wal.AuthChange:
		m.checkAdmin()
	case wal.Unknown:
		m.effect.Idle = NotKnown
	default:
	}
	return &m.effect
}

// choose follows the compares. All of them, nested ones too, see the state before the entry.
func (m *Model) choose(op *request.Op, depth int) {
	if op.Type != request.Txn {
		m.chosen = append(m.chosen, op)
		if op.Type == request.Range && op.Revision != 0 {
			m.checkRead(op.Revision, depth)
		}
		return
	}
	branch := op.Success
	for i := range op.Compares {
		if !m.holds(&op.Compares[i]) {
			if branch = op.Failure; depth == 0 {
				m.effect.Idle = CompareFailed
			}
			break
		}
	}
	for i := range branch {
		m.choose(&branch[i], depth+1)
	}
}

// holds evaluates a compare, which every key in its span must pass. If there is none, a compare of
// values is false whatever its relation, and the others see zeros.
func (m *Model) holds(c *request.Compare) bool {
	m.keys = m.view.Deciders(m.keys[:0], c)
	if len(m.keys) == 0 {
		return c.Target != request.Value && m.test(c, &keyspace.Record{})
	}
	for _, key := range m.keys {
		if !m.test(c, m.view.Get(key)) {
			return false
		}
	}
	return true
}

func (m *Model) test(c *request.Compare, record *keyspace.Record) bool {
	order := m.order(c, record)
	switch c.Relation {
	case request.Equal:
		return order == 0
	case request.Greater:
		return order > 0
	case request.Less:
		return order < 0
	default:
		return order != 0
	}
}

// order compares the target of c in record with the operand of c.
func (m *Model) order(c *request.Compare, record *keyspace.Record) int {
	if !c.HasOperand {
		m.effect.DependsOnControlState = true
		if m.control.Version.Has(release.MissingOperandIsEqual) {
			return 0
		}
	}
	switch c.Target {
	case request.Version:
		return cmp.Compare(record.Version, c.Number)
	case request.Create:
		return cmp.Compare(record.Create, c.Number)
	case request.Mod:
		return cmp.Compare(record.Revision, c.Number)
	case request.Lease:
		return cmp.Compare(record.Lease, c.Number)
	default:
		return m.orderOfValue(c, record)
	}
}

// orderOfValue reads the value from the evidence only if its fingerprint cannot settle c.
func (m *Model) orderOfValue(c *request.Compare, record *keyspace.Record) int {
	switch {
	case record.Value == keyspace.FingerprintOf(c.Value):
		return 0
	case c.Relation == request.Equal || c.Relation == request.NotEqual:
		return 1
	}
	value, err := m.Table.Value(record)
	m.Err = cmp.Or(m.Err, err)
	return bytes.Compare(value, c.Value)
}

func (m *Model) execute() {
	for _, op := range m.chosen {
		switch op.Type {
		case request.Put:
			m.put(op)
		case request.Delete:
			m.deleteAll(m.inSpan(op.Span))
		default:
		}
	}
}

func (m *Model) put(op *request.Op) {
	record := keyspace.Record{
		Key: m.view.Intern(op.Key), Create: m.view.Revision() + 1, Version: 1, Lease: op.Lease,
		Value: keyspace.FingerprintOf(op.Value), Size: uint32(len(op.Value)),
		Source: m.step.Source, Offset: int64(m.step.Entry.Index),
	}
	if old := m.current(record.Key); old != nil {
		record.Create, record.Version = old.Create, old.Version+1
		if op.IgnoreValue {
			record.Value, record.Size, record.Source, record.Offset = old.Value, old.Size, old.Source, old.Offset
		}
		if op.IgnoreLease {
			record.Lease = old.Lease
		}
	}
	m.write(record)
}

func (m *Model) deleteAll(keys []keyspace.KeyID) {
	for _, key := range keys {
		if m.current(key) != nil {
			m.write(keyspace.Record{Key: key, Tombstone: true})
		}
	}
}

func (m *Model) revoke() {
	m.effect.Idle = NothingMatched
	keys := m.leased(m.step.Lease)
	m.checkAlarms()
	m.checkRevoke(keys)
	m.requireLease(m.step.Lease)
	m.deleteAll(keys)
}

// inSpan returns, in byte order, the keys in span that had a value or that this entry has written.
func (m *Model) inSpan(span request.Span) []keyspace.KeyID {
	m.keys = m.view.InSpan(m.keys[:0], span)
	held := len(m.keys)
	for i := range m.effect.Writes {
		if write := &m.effect.Writes[i]; !write.Tombstone && span.Contains(m.Table.Key(write.Key)) {
			m.keys = append(m.keys, write.Key)
		}
	}
	if len(m.keys) > held {
		m.Table.Sort(m.keys)
	}
	return slices.Compact(m.keys)
}

func (m *Model) leased(lease int64) []keyspace.KeyID {
	m.keys = m.view.Leased(m.keys[:0], lease, math.MaxInt)
	return m.keys
}

// current returns the key's value, taking this entry's earlier writes into account.
func (m *Model) current(key keyspace.KeyID) *keyspace.Record {
	writes := m.effect.Writes
	at, found := m.written[key]
	if len(m.chosen) > 1 && m.written == nil {
		for i, write := range slices.Backward(writes) {
			if write.Key == key {
				at, found = i, true
				break
			}
		}
	}
	if !found {
		return m.view.Get(key)
	}
	if writes[at].Tombstone {
		return nil
	}
	return &writes[at]
}

func (m *Model) write(record keyspace.Record) {
	const longestSearch = 32
	record.Revision, record.Sub = m.view.Revision()+1, int32(len(m.effect.Writes))
	m.effect.Writes = append(m.effect.Writes, record)
	if m.written != nil {
		m.written[record.Key] = int(record.Sub)
	} else if len(m.chosen) > 1 && record.Sub == longestSearch {
		m.written = map[keyspace.KeyID]int{}
		for i, write := range m.effect.Writes {
			m.written[write.Key] = i
		}
	}
}
