package digest

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

// A body that unpacks to more than this many times its size was not made by Write: the keyed
// hashes in it do not compress, except in a stream of identical puts.
const largestExpansion = 2000

type reader struct {
	*bufio.Reader
	ctx    context.Context
	secret *redact.Secret // nil to leave fingerprints sealed
	err    error
}

// Read loads a digest that ReadHeader has accepted. With its secret, fingerprints come out as they
// are in a full member. With nil they stay sealed, and compare only with those of other digests.
func Read(
	ctx context.Context, file io.ReaderAt, size int64, table *keyspace.KeyTable, secret *redact.Secret,
) (crosscheck.Checked, error) {
	unpacked, err := zstd.NewReader(io.NewSectionReader(file, headerSize, size-headerSize-sha256.Size),
		zstd.WithDecoderConcurrency(1))
	if err != nil {
		return crosscheck.Checked{}, err
	}
	defer unpacked.Close()
	r := &reader{
		Reader: bufio.NewReader(io.LimitReader(unpacked, 256<<20+size*largestExpansion)), ctx: ctx, secret: secret,
	}
	var stored v1Profile
	if decode(r, &stored) != nil || !stored.Member.isWhole() {
		return crosscheck.Checked{}, errMalformed
	}
	keys, entries := r.records(table, stored.Bounds.restore()), wal.Pack(r.entries)
	start, revisions, outcomes := r.alignment()
	var added v2Proof
	hasProof := statedVersion(file) > 1
	r.require(!hasProof || decode(r, &added) == nil)
	unproved, isValid := added.unprovedRuns(start, start+uint64(max(len(revisions), 1))-1)
	r.require(isValid)
	if r.err != nil {
		return crosscheck.Checked{}, cmp.Or(ctx.Err(), fmt.Errorf("%w: %w", errMalformed, r.err))
	}
	m := stored.Member.restore(keys, entries)
	if m.DB != nil {
		m.DB.AuthRules = r.unseal(m.DB.AuthRules)
	}
	own := stored.Member.Check.restore(logcheck.NewAlignment(start, revisions, outcomes, unproved...), m.Pairing)
	if hasProof && !added.addTo(own) {
		return crosscheck.Checked{}, errMalformed
	}
	return crosscheck.Checked{Member: m, Own: own}, nil
}

// decode reads one of the JSON parts.
func decode[Part v1Profile | v2Proof](r *reader, part *Part) error {
	decoder := json.NewDecoder(bytes.NewReader(r.bytes()))
	decoder.DisallowUnknownFields()
	return decoder.Decode(part)
}

func (r *reader) records(table *keyspace.KeyTable, bounds keyspace.Bounds) *keyspace.History {
	builder := keyspace.NewBuilder(table)
	var keys []keyspace.KeyID
	revision := int64(0)
	for range r.count() {
		number := r.number()
		if number == 0 {
			keys = append(keys, table.Intern(r.bytes()))
			number = int64(len(keys))
		}
		step := r.number()
		revision += step
		isKnownKey := number > 0 && number <= int64(len(keys))
		if !r.require(isKnownKey && step >= 0 && revision >= 0) {
			break
		}
		record := keyspace.Record{Key: keys[number-1], Revision: revision, Sub: int32(r.number())}
		if record.Tombstone = record.Sub < 0; record.Tombstone {
			record.Sub = -1 - record.Sub
		} else {
			record.Create, record.Version, record.Lease = revision-r.number(), r.number(), r.number()
			record.Value = keyspace.FingerprintFrom(r.sum())
		}
		builder.AddInterned(&record)
	}
	return builder.Finish(bounds)
}

func (r *reader) entries(yield func(wal.Entry) bool) {
	var entry wal.Entry
	for range r.count() {
		step := r.number()
		entry = wal.Entry{
			Index: entry.Index + uint64(step), Term: entry.Term + uint64(r.number()),
			Kind: wal.Kind(r.number()), Fingerprint: r.sum(),
		}
		if !r.require(step > 0 && entry.Index < 1<<62) || !yield(entry) {
			return
		}
	}
}

func (r *reader) alignment() (start uint64, revisions []int64, outcomes []model.Outcome) {
	count, start, revision := r.count(), uint64(r.number()), int64(0)
	for ; count > 0 && r.require(true); count-- {
		revision += r.number()
		revisions, outcomes = append(revisions, revision), append(outcomes, model.Outcome(r.number()))
	}
	return start, revisions, outcomes
}

func (r *reader) require(ok bool) bool {
	if r.err = cmp.Or(r.err, r.ctx.Err()); !ok && r.err == nil {
		r.err = io.ErrUnexpectedEOF
	}
	return r.err == nil
}

func (r *reader) number() int64 {
	n, err := binary.ReadVarint(r)
	r.err = cmp.Or(r.err, err)
	return n
}

func (r *reader) count() int64 { return max(r.number(), 0) }

// bytes grows with what is really there, not with the stated length.
func (r *reader) bytes() []byte {
	length := r.count()
	if data, err := r.Peek(int(min(length, 1<<20))); err == nil && int64(len(data)) == length {
		_, _ = r.Discard(len(data))
		return bytes.Clone(data)
	}
	var data bytes.Buffer
	_, err := io.CopyN(&data, r, length)
	r.err = cmp.Or(r.err, err)
	return data.Bytes()
}

func (r *reader) sum() (sum [16]byte) {
	_, err := io.ReadFull(r, sum[:])
	r.err = cmp.Or(r.err, err)
	return r.unseal(sum)
}

func (r *reader) unseal(sum [16]byte) [16]byte {
	if r.secret == nil {
		return sum
	}
	return r.secret.Unseal(sum)
}
