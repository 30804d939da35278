package load

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"sync"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// spareLists holds *keyspace.Unordered.
var spareLists sync.Pool

// sweep reads a saved snapshot's history and verifies its checksum in one pass, in file order. It is only a
// shortcut: if anything is amiss, it leaves b alone and returns false, and the tree is walked to say what.
func (l *loader) sweep(ctx context.Context, file *evidence.File, b *member.Backend) bool {
	held, isSpare := spareLists.Get().(*keyspace.Unordered)
	if !isSpare {
		held = &keyspace.Unordered{}
	}
	defer spareLists.Put(held)
	held.Reset(l.table)
	bounds := boundsOf(b)
	source := &summed{ctx: ctx, file: file, sum: sha256.New(), end: file.Size - sha256.Size}
	scan, complete := b.Store.Sweep(ctx, source, func(leaf int, stored *bolt.Record) bool {
		if bounds.Head = max(bounds.Head, stored.Revision); l.wants(stored) {
			fill(held.Add(leaf, stored.Key), stored, b.Source)
		}
		// Each record is held twice for a moment. Tiny ones would take much memory, and save little reading.
		const fewestBytesEach, grace = 512, 4096
		return int64(held.Len()) < source.done/fewestBytesEach+grace
	})
	if !complete || !source.matchesTrailer() {
		return false
	}
	keepHistory(b, scan, held.Sorted(), bounds)
	b.Break = b.History.FirstBreak(nil)
	return true
}

// summed hashes a saved snapshot as it is read forwards, and reads for itself what is passed over.
type summed struct {
	ctx       context.Context
	file      io.ReaderAt
	sum       hash.Hash
	done, end int64 // how much has been hashed, and where the trailer starts
	buffer    []byte
}

func (s *summed) ReadAt(buffer []byte, offset int64) (int, error) {
	if err := s.catchUp(offset); err != nil {
		return 0, err
	}
	n, err := s.file.ReadAt(buffer, offset)
	if to := min(offset+int64(n), s.end); to > s.done {
		s.sum.Write(buffer[s.done-offset : to-offset])
		s.done = to
	}
	return n, err
}

func (s *summed) catchUp(to int64) error {
	for to = min(to, s.end); s.done < to; {
		if s.buffer == nil {
			s.buffer = make([]byte, 256<<10)
		}
		_, err := s.ReadAt(s.buffer[:min(to-s.done, int64(len(s.buffer)))], s.done)
		if err = errors.Join(err, s.ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (s *summed) matchesTrailer() bool {
	trailer := make([]byte, sha256.Size)
	_, err := s.ReadAt(trailer, s.end)
	return err == nil && bytes.Equal(trailer, s.sum.Sum(nil))
}
