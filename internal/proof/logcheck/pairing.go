package logcheck

import (
	"cmp"
	"iter"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// pairing decides whether a db that contradicts the log has anything to do with it. It takes
// something that the db holds: a member that refuses every write merely lacks things.
func (c *checker) pairing(result *Result) member.Pairing {
	if result.FaultCount == 0 {
		return member.Paired
	}
	entry, _ := c.log.Entry(c.state.ConsistentIndex)
	if entry != nil && cmp.Or(c.state.Term, entry.Term) != entry.Term {
		return member.OtherTerm
	}
	if c.log.FromGenesis() && result.Matched == 0 && c.holdsOnlyUnloggedPuts() {
		return member.NoCommonWrite
	}
	return member.Paired
}

// holdsOnlyUnloggedPuts reports whether the db holds several puts, and the log asks for none of them.
// A single one could have been altered.
func (c *checker) holdsOnlyUnloggedPuts() bool {
	stored := map[put]bool{}
	for record := range c.db.Between(1, c.db.Head) {
		if !record.Tombstone {
			stored[putOf(record)] = true
		}
	}
	for _, logged := range c.loggedPuts(c.log.First, c.log.Last) {
		if stored[logged] {
			return false
		}
	}
	return len(stored) > 1
}

// put is a key with a value.
type put struct {
	key   keyspace.KeyID
	value keyspace.Fingerprint
}

func putOf(record *keyspace.Record) put { return put{record.Key, record.Value} }

// loggedPuts yields what the entries first to last put, on any branch, into keys that some db has had.
func (c *checker) loggedPuts(first, last uint64) iter.Seq2[uint64, put] {
	return func(yield func(uint64, put) bool) {
		var puts []put
		for index := first; index <= last && !c.interrupted(index); index++ {
			if !c.canWrite(index) {
				continue
			}
			// The caller may decode other entries, which ends the life of this one.
			puts = puts[:0]
			for _, op := range c.step(index).Op.Writes() {
				if key, known := c.db.Table.Find(op.Key); known && op.Type == request.Put {
					puts = append(puts, put{key, keyspace.FingerprintOf(op.Value)})
				}
			}
			for _, logged := range puts {
				if !yield(index, logged) {
					return
				}
			}
		}
	}
}

// isLogged reports whether one of the entries first to last asks for a record's key and value.
func (c *checker) isLogged(stored *keyspace.Record, first, last uint64) bool {
	for _, logged := range c.loggedPuts(first, last) {
		if logged == putOf(stored) {
			return true
		}
	}
	return false
}
