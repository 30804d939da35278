package report

import (
	"bufio"
	"encoding/json"
	"io"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
	"github.com/etcd-forensics/etcd-forensics/internal/undelete"
)

// exportedWrite is one line of an export. It holds the value, so it is written to a private file only.
type exportedWrite struct {
	Members   []string `json:"members"`
	RaftIndex *uint64  `json:"raft_index"`
	Revision  int64    `json:"revision"`
	// Op is put or delete; or unknown, if compaction has erased the records and no log proves them.
	Op           string `json:"op"`
	Key          string `json:"key,omitempty"`
	KeyBase64    []byte `json:"key_base64,omitempty"`
	ValueBase64  []byte `json:"value_base64,omitempty"`
	Lease        string `json:"lease,omitempty"`
	StillCurrent bool   `json:"still_current"`
	// MayRevert is set unless it is proved that writing it again undoes no write on the kept side.
	MayRevert bool `json:"may_revert"`
}

// ExportLost writes, as JSON Lines, the writes that keeping a choice loses. The histories supply those
// that compaction has erased.
func ExportLost(out io.Writer, c *recovery.Choice, histories []*query.History) error {
	buffered := bufio.NewWriter(out)
	encoder := json.NewEncoder(buffered)
	for _, loss := range c.Losses {
		keys, current := loss.From.Lineage.History, map[keyspace.KeyID]bool{}
		for _, key := range loss.Current {
			current[key] = true
		}
		for _, write := range loss.Writes {
			base := exportedWrite{
				Members:   crosscheck.Names(loss.From.Members),
				RaftIndex: prose.Known(write.Index), Revision: write.Revision, Op: "unknown", MayRevert: true,
			}
			lines := []exportedWrite{base}
			for i, record := range recordsOf(keys, write.Revision, histories) {
				line, key := base, keys.Table.Key(record.Key)
				line.Op, line.Key, line.KeyBase64 = "delete", redact.Printable(string(key)), key
				line.StillCurrent = current[record.Key] && record.Same(keys.Last(record.Key, keys.Head))
				line.MayRevert = c.MayRevert(&loss, record)
				if !record.Tombstone {
					var err error
					if line.ValueBase64, err = keys.Table.Value(record); err != nil {
						return err
					}
					line.Op = "put"
					if record.Lease != 0 {
						line.Lease = prose.ID(record.Lease)
					}
				}
				lines = append(lines[:i], line)
			}
			for _, line := range lines {
				if err := encoder.Encode(line); err != nil {
					return err
				}
			}
		}
	}
	return buffered.Flush()
}

func recordsOf(keys *keyspace.History, revision int64, histories []*query.History) []*keyspace.Record {
	for _, h := range histories {
		if h.DB.History == keys {
			return h.Records(revision)
		}
	}
	return keys.Revision(revision)
}

// ExportDeleted writes the last value of each deleted key in the same form, and counts them.
func ExportDeleted(out io.Writer, in *incident.Incident, deletions []*undelete.Deletion) (count int, err error) {
	buffered := bufio.NewWriter(out)
	encoder := json.NewEncoder(buffered)
	for _, d := range deletions {
		if d.Value == nil {
			continue
		}
		line := exportedWrite{
			Members: []string{d.Value.Member.Name}, Revision: d.Value.Revision, Op: "put",
			Key: redact.Printable(string(d.Key)), KeyBase64: d.Key, StillCurrent: d.Value.IsLast,
			MayRevert: !d.IsProved,
		}
		if d.Value.Lease != 0 {
			line.Lease = prose.ID(d.Value.Lease)
		}
		if line.ValueBase64, err = in.Table.Value(&d.Value.Record); err != nil {
			return 0, err
		}
		if err := encoder.Encode(line); err != nil {
			return 0, err
		}
		count++
	}
	return count, buffered.Flush()
}

// WriteManifests writes those that are not left out as one YAML stream, and counts them.
func WriteManifests(out io.Writer, manifests []undelete.Manifest) (count int, err error) {
	buffered := bufio.NewWriter(out)
	for _, m := range manifests {
		if m.YAML != nil {
			_, _ = buffered.WriteString("---\n") // Flush reports any failure
			_, _ = buffered.Write(m.YAML)
			count++
		}
	}
	return count, buffered.Flush()
}
