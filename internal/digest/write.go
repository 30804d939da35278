package digest

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

type writer struct {
	*bufio.Writer // keeps the first error until Flush
	policy        *redact.Policy
}

// Write stores a member with the check against its own log. The policy must have a Secret.
func Write(ctx context.Context, out io.Writer, m crosscheck.Checked, policy *redact.Policy) error {
	sum := sha256.New()
	summed := io.MultiWriter(out, sum)
	if _, err := summed.Write(Header{KeyID: policy.Secret.ID(), Anonymized: policy.Anonymize}.encode()); err != nil {
		return err
	}
	packed, err := zstd.NewWriter(summed, zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	w := &writer{bufio.NewWriterSize(packed, 64<<10), policy}
	if err := errors.Join(w.body(ctx, m), w.Flush(), packed.Close()); err != nil {
		return err
	}
	_, err = out.Write(sum.Sum(nil))
	return err
}

func (w *writer) body(ctx context.Context, m crosscheck.Checked) error {
	keys, log, alignment := keyspace.Empty(keyspace.NewKeyTable()), &raftlog.Log{Log: &wal.Log{}}, &logcheck.Alignment{}
	if m.DB != nil {
		keys = m.DB.History
	}
	if m.Log != nil {
		log = m.Log
	}
	if m.Own != nil {
		alignment = &m.Own.Alignment
	}
	stored := w.storeMember(m.Member)
	stored.Check = w.storeCheck(m.Own)
	encoded, err := json.Marshal(v1Profile{Member: stored, Bounds: storeBounds(keys.Bounds)})
	if err != nil {
		return err
	}
	w.bytes(encoded)
	w.records(ctx, keys)
	w.entries(log)
	w.alignment(alignment)
	if encoded, err = json.Marshal(w.storeProof(m.Own)); err != nil {
		return err
	}
	w.bytes(encoded)
	return ctx.Err()
}

func (w *writer) records(ctx context.Context, h *keyspace.History) {
	w.number(int64(h.Len()))
	numbers, known, revision := make([]uint32, h.Table.Len()), uint32(0), int64(0)
	for i := 0; i < h.Len() && (i%4096 != 0 || ctx.Err() == nil); i++ {
		record := h.At(i)
		w.number(int64(numbers[record.Key]))
		if numbers[record.Key] == 0 {
			known++
			numbers[record.Key] = known
			w.bytes(w.policy.Key(h.Table.Key(record.Key)))
		}
		w.number(record.Revision - revision)
		revision = record.Revision
		if record.Tombstone {
			w.number(-1 - int64(record.Sub))
			continue
		}
		w.number(int64(record.Sub), record.Revision-record.Create, record.Version, record.Lease)
		w.sum(record.Value.Bytes())
	}
}

func (w *writer) entries(log *raftlog.Log) {
	w.number(int64(log.Count(0, log.Last())))
	var previous wal.Entry
	for entry := range log.Between(0, log.Last()) {
		w.number(int64(entry.Index-previous.Index), int64(entry.Term-previous.Term), int64(entry.Kind))
		w.sum(entry.Fingerprint)
		previous = entry
	}
}

// alignment gives an entry whose revision is not proved that of the one before.
func (w *writer) alignment(a *logcheck.Alignment) {
	if a.IsEmpty() {
		w.number(0, 0)
		return
	}
	w.number(int64(a.End()-a.Start()+1), int64(a.Start()))
	previous := int64(0)
	for index := a.Start(); index <= a.End(); index++ {
		revision := cmp.Or(a.Revision(index), previous)
		w.number(revision-previous, int64(a.Outcome(index)))
		previous = revision
	}
}

func (w *writer) number(numbers ...int64) {
	for _, n := range numbers {
		_, _ = w.Write(binary.AppendVarint(w.AvailableBuffer(), n))
	}
}

func (w *writer) bytes(data []byte) {
	w.number(int64(len(data)))
	_, _ = w.Write(data)
}

func (w *writer) sum(plain [16]byte) {
	sealed := w.policy.Secret.Seal(plain)
	_, _ = w.Write(sealed[:])
}
