package query

import (
	"context"
	"encoding/binary"
	"hash/crc32"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
)

// Hashes are the numbers that etcd's own tools print for a db.
type Hashes struct {
	// KV is `etcdctl endpoint hashkv` at Revision, which is 0 if it cannot be computed.
	KV       uint32
	Revision int64
	// Status is the hash of `etcdutl snapshot status`.
	Status    uint32
	HasStatus bool
}

// HashesOf reads each member's db once more. revision 0 means its head.
func HashesOf(ctx context.Context, in *incident.Incident, revision int64) ([]Hashes, error) {
	hashes := make([]Hashes, len(in.Members))
	return hashes, parallel.For(ctx, len(hashes), func(ctx context.Context, i int) (err error) {
		hashes[i], err = hash(ctx, in.Members[i], revision)
		return err
	})
}

func hash(ctx context.Context, m *incident.Member, revision int64) (Hashes, error) {
	if !m.HasValues() || !m.HasKeys() || len(m.DB.History.Lost) > 0 || m.HasDeltas() {
		return Hashes{}, nil
	}
	keys := m.DB.History
	if revision == 0 {
		revision = keys.Head
	}
	if err := m.RequireRevision(revision); err != nil {
		return Hashes{}, err
	}
	table := crc32.MakeTable(crc32.Castagnoli)
	hashes := Hashes{Revision: revision, KV: crc32.Checksum([]byte("key"), table)}
	compacted, anyLive, position := keys.Compacted, keys.CountLive(revision) > 0, 0
	var err error
	hashes.HasStatus, err = m.DB.Store.Raw(ctx, func(bucket string, key, value []byte) error {
		if key == nil {
			hashes.Status = crc32.Update(hashes.Status, table, []byte(bucket))
			return nil
		}
		hashes.Status = crc32.Update(crc32.Update(hashes.Status, table, key), table, value)
		if bucket != "key" || len(key) < 8 {
			return nil
		}
		main := int64(binary.BigEndian.Uint64(key))
		// etcd hashes what a finished compaction would leave. The empty row that a restore with
		// --bump-revision writes is not in the History, and always counts.
		kept := main > compacted || len(value) == 0
		if len(value) > 0 && position < keys.Len() {
			// With no live key, etcd takes its empty list of records to keep for "keep all".
			keepsAll := !anyLive && (main != compacted || !keys.At(position).Tombstone)
			kept = kept || keepsAll || keys.IsLive(position, revision)
			position++
		}
		if kept && main <= revision {
			hashes.KV = crc32.Update(crc32.Update(hashes.KV, table, key), table, value)
		}
		return nil
	})
	return hashes, err
}

// HashCheck is a way to see a divergence with etcd's own hashkv.
type HashCheck struct {
	A, B *incident.Member
	// Their hashes differ at Revision, and are equal at EqualAt unless that is 0.
	Revision, EqualAt int64
	// IsOffline is set if their release's `etcdutl hashkv` can read these dbs. Otherwise it takes running members.
	IsOffline bool
	// NeedsNewerTool is set with IsOffline if their release has no hashkv at all. That of 3.7 reads its dbs.
	NeedsNewerTool bool
}

// FindHashCheck returns a check of the first divergence that is sure to work, or nil.
func FindHashCheck(in *incident.Incident) *HashCheck {
	for _, pair := range in.Pairs {
		keys := pair.Keys
		if pair.Split == nil || keys.Differs == 0 || !keys.HasWindow() {
			continue
		}
		a, b := pair.A.DB.History, pair.B.DB.History
		isAboutFirst := pair.Split.Revision == in.First.Revision || in.First.Revision <= keys.From
		// A hash covers the records since the compaction point, so that must be the same on both.
		if !isAboutFirst || a.Compacted != b.Compacted || len(a.Lost)+len(b.Lost) > 0 {
			continue
		}
		line := min(pair.A.Release(), pair.B.Release())
		check := &HashCheck{A: pair.A, B: pair.B, Revision: min(max(keys.Differs, keys.From+1), keys.To)}
		wouldPanic := line.MayHave(release.OfflineHashKVPanicsOnLeases) && (a.HasLeases() || b.HasLeases())
		check.NeedsNewerTool = line.MayHave(release.NoHashKV)
		check.IsOffline = check.NeedsNewerTool || !line.MayHave(release.NoOfflineHashKV) && !wouldPanic
		if keys.Differs > keys.From+1 {
			check.EqualAt = keys.Differs - 1
		}
		isComputed := check.IsOffline || line.LiveHash(check.Revision, keys.From) == release.HashComputed
		if isComputed && (keys.Exact || differsAt(pair, check.Revision)) {
			return check
		}
	}
	return nil
}

// differsAt reports whether the survivor that shows a split is still its key's value at a revision.
// If it has been replaced by then, it is in no hash.
func differsAt(pair *crosscheck.Pair, revision int64) bool {
	key, _ := pair.A.DB.History.Table.Find(pair.Keys.Key)
	a, b := pair.A.DB.History.Get(key, revision), pair.B.DB.History.Get(key, revision)
	return (a == nil) != (b == nil) || a != nil && !a.Same(b)
}

// Checksums returns the SHA-256 of every file of every member, or "" for one that cannot be read.
func Checksums(ctx context.Context, in *incident.Incident) (map[*evidence.File]string, error) {
	var files []*evidence.File
	for _, m := range in.Members {
		files = append(files, m.Files.All()...)
	}
	sums := make([]string, len(files))
	err := parallel.For(ctx, len(files), func(ctx context.Context, i int) error {
		if sum, err := files[i].SHA256(ctx); err == nil {
			sums[i] = sum
		}
		return ctx.Err()
	})
	byFile := map[*evidence.File]string{}
	for i, file := range files {
		byFile[file] = sums[i]
	}
	return byFile, err
}
