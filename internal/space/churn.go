package space

import (
	"cmp"
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// Churn is the writes that the log asks for. Those that etcd refused, or that lost their comparison, count too.
type Churn struct {
	First, Last uint64
	// Groups have the most bytes first.
	Groups []*Requests
}

// Requests is the writes to a place by the manager that made each. A deletion counts for the key's last writer.
type Requests struct {
	Owner
	Puts, Deletes int
	// Rewrites counts the puts that follow another of the same key, and Bytes is that of all puts.
	Rewrites int
	Bytes    int64
	// Busiest is the key with the most bytes in its puts, which BusiestPuts counts.
	Busiest      []byte
	BusiestPuts  int
	busiestBytes int64
}

type write struct {
	key     keyspace.KeyID
	manager uint32
	size    uint32
	isPut   bool
}

func churnOf(ctx context.Context, m *member.Member) (*Churn, error) {
	log := m.OwnLog()
	if log == nil || !m.HasPayloads() || log.First() == 0 {
		return nil, nil
	}
	var (
		cursor   raftlog.Cursor
		managers member.Managers
		writes   []write
		sizes    []int64
		lastBy   []uint32
	)
	keys := keyspace.NewKeyTable()
	var take func(op *request.Op)
	take = func(op *request.Op) {
		for i := range op.Success {
			take(&op.Success[i])
		}
		if op.Type != request.Put && op.Type != request.Delete {
			return
		}
		key := keys.Intern(op.Key)
		for int(key) >= len(sizes) {
			sizes, lastBy = append(sizes, 0), append(lastBy, 0)
		}
		if op.Type == request.Put {
			managers.Add(op.Value)
			_, lastBy[key] = managers.At(managers.Len() - 1)
		}
		size := len(op.Key) + len(op.Value)
		writes = append(writes, write{key, lastBy[key], uint32(size), op.Type == request.Put})
		sizes[key] += int64(size) + 1<<10 // so that many small writes get a place too
	}
	for entry := range log.Between(0, log.CommittedTo, wal.Put, wal.Txn, wal.Delete) {
		if entry.Index%4096 == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		take(&cursor.Step(&entry, log).Op)
	}
	return &Churn{First: log.First(), Last: log.CommittedTo, Groups: groupWrites(writes, keys, sizes, &managers)}, cursor.Err
}

func groupWrites(writes []write, keys *keyspace.KeyTable, sizes []int64, managers *member.Managers) (all []*Requests) {
	places, placeOf := placesOf(func(key int) []byte { return keys.Key(keyspace.KeyID(key)) }, sizes)
	groups := map[uint64]*Requests{}
	puts, bytes := make([]int32, len(sizes)), make([]int64, len(sizes))
	for _, w := range writes {
		place := placeOf[w.key]
		if !places[place].IsKubernetes() {
			w.manager = 0
		}
		group := groups[uint64(place)<<32|uint64(w.manager)]
		if group == nil {
			group = &Requests{Owner: Owner{places[place], managers.Name(w.manager)}}
			groups[uint64(place)<<32|uint64(w.manager)], all = group, append(all, group)
		}
		if !w.isPut {
			group.Deletes++
			continue
		}
		group.Puts, group.Rewrites, group.Bytes = group.Puts+1, group.Rewrites+int(min(puts[w.key], 1)), group.Bytes+int64(w.size)
		if puts[w.key], bytes[w.key] = puts[w.key]+1, bytes[w.key]+int64(w.size); bytes[w.key] > group.busiestBytes {
			group.Busiest, group.BusiestPuts, group.busiestBytes = keys.Key(w.key), int(puts[w.key]), bytes[w.key]
		}
	}
	slices.SortFunc(all, func(a, b *Requests) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), a.compare(b.Place), cmp.Compare(a.Manager, b.Manager))
	})
	return all
}
