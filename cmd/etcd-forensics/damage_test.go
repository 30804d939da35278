package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/fixtures/lab"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

var damages = flag.Int("damages", 300, "how many random damages to try")

func foreignBolt(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "other.db")
	check(t, lab.EditDB(path, func(tx *bbolt.Tx) error { _, err := tx.CreateBucket([]byte("containers")); return err }))
	return path
}

// liveBytes returns the offsets of the bytes of all current values in a db.
func liveBytes(t *testing.T, content []byte) (offsets []int64) {
	db, err := bolt.Open(t.Context(), bytes.NewReader(content), int64(len(content)))
	check(t, err)
	latest, order := map[string]bolt.Record{}, []string{}
	_, err = db.Records(t.Context(), func(record *bolt.Record) error {
		latest[string(record.Key)], order = *record, append(order, string(record.Key))
		return nil
	})
	check(t, err)
	slices.Sort(order)
	for _, key := range slices.Compact(order) {
		// The bytes before a value are its length, its revisions and its key.
		for record, at := latest[key], -len(key); len(record.Value) > 0 && at < len(record.Value); at++ {
			offsets = append(offsets, record.ValueOffset+int64(at))
		}
	}
	return offsets
}

func damage(random *rand.Rand, content []byte) []byte {
	content = bytes.Clone(content)
	at := random.IntN(len(content))
	switch random.IntN(6) {
	case 0:
		return content[:at]
	case 1:
		clear(content[at&^511 : min(at&^511+512<<random.IntN(5), len(content))])
	case 2:
		copy(content[at&^4095:], content[random.IntN(len(content))&^4095:][:min(4096, len(content)%4096+2048)])
	case 3:
		content[min(at&^4095+random.IntN(64), len(content)-1)] = byte(random.Uint32())
	default:
		content[at] ^= 1 << random.IntN(8)
	}
	return content
}

// TestRandomDamage breaks real files at seeded places. A hang shows as the test's timeout.
func TestRandomDamage(t *testing.T) {
	names := []string{"healthy-3.2", "healthy-3.7", "healthy-auth", "kubernetes-healthy"}
	for number, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			folder, random := fixtures.Unpack(t, name), rand.New(rand.NewPCG(uint64(number), 1))
			db, log := fixtures.Used(t, folder+"/m1/member/snap/db"), fixtures.Used(t, folder+"/m1/member/wal/"+segment)
			live, scratch := liveBytes(t, db), t.TempDir()
			for round := range *damages / len(names) {
				brokenDB, brokenLog, members := db, log, []string{scratch}
				switch round % 3 {
				case 0:
					brokenDB = bytes.Clone(db)
					brokenDB[live[random.IntN(len(live))]] ^= 1 << random.IntN(8)
				case 1:
					brokenDB, members = damage(random, db), append(members, folder+"/m2")
				default:
					brokenLog, members = damage(random, log), append(members, folder+"/m2")
				}
				write(t, scratch+"/member/snap/db", brokenDB)
				write(t, scratch+"/member/wal/"+segment, brokenLog)
				var got report.Comparison
				result := invoke(t, append([]string{"compare", "--format", "json"}, members...)...)
				if err := json.Unmarshal([]byte(result.out), &got); err != nil {
					t.Fatalf("round %d: no answer: %s", round, result.err)
				}
				isMissed := round%3 == 0 && result.code != exitFound
				isOverstated := round%3 == 2 && got.Verdict != "consistent" && got.Verdict != "damaged"
				if isMissed || isOverstated || slices.Contains(got.Suspects, "m2") {
					t.Errorf("round %d: %s: %s", round, got.Verdict, got.Summary)
				}
				if round%9 < 2 {
					// As a backup, beside the member that it was taken from.
					judged, _ := decode[report.Backups](t, "backups", "backups", scratch+"/member/snap/db", folder+"/m1")
					if round%3 == 0 && judged.LastGood != nil {
						t.Errorf("round %d: %s", round, judged.Summary)
					}
				}
				other := []string{
					"verify", "inspect", "timeline --limit 5",
					"wal --limit 5", "recover", "compare --format html", "diff", "undelete", "usage", "usage --format html",
				}[round%10]
				if result := invoke(t, append(strings.Fields(other), members...)...); result.code == exitCannotRun {
					t.Errorf("round %d: %s: %s", round, other, result.err)
				}
			}
		})
	}
}

// TestEditedDBs covers the faults and look-alikes that no stored incident has.
func TestEditedDBs(t *testing.T) {
	put := func(bucket, key, value string) func(*bbolt.Tx) error {
		return func(tx *bbolt.Tx) error { return tx.Bucket([]byte(bucket)).Put([]byte(key), []byte(value)) }
	}
	applied := func(by uint64) func(*bbolt.Tx) error {
		return func(tx *bbolt.Tx) error {
			index := bytes.Clone(tx.Bucket([]byte("meta")).Get([]byte("consistent_index")))
			index[7] -= byte(by)
			return put("meta", "consistent_index", string(index))(tx)
		}
	}
	dropRecord := func(fromEnd int) func(*bbolt.Tx) error {
		return func(tx *bbolt.Tx) error {
			cursor := tx.Bucket([]byte("key")).Cursor()
			for cursor.Last(); fromEnd > 0; fromEnd-- {
				cursor.Prev()
			}
			return cursor.Delete()
		}
	}
	for name, c := range map[string]struct {
		edit          func(*bbolt.Tx) error
		verdict, code string
	}{
		"another storage version": {put("meta", "storageVersion", "3.5.0"), "consistent", ""},
		"another lease TTL": {func(tx *bbolt.Tx) error {
			id, lease := tx.Bucket([]byte("lease")).Cursor().First()
			return put("lease", string(id), string(lease[:bytes.LastIndexByte(lease, 0x10)])+"\x10\x05")(tx)
		}, "consistent", ""},
		"a stale conf state": {put("meta", "confState", `{"voters":[1]}`), "consistent", ""},
		"a ghost member": {
			put("members", "7", `{"id":7,"peerURLs":["http://ghost"]}`), "consistent", "membership-mismatch",
		},
		"an alarm of its own": {put("alarm", "\x08\x01\x10\x01", ""), "consistent", "alarm-mismatch"},
		"a drifted auth revision": {
			put("auth", "authRevision", "\x00\x00\x00\x00\x00\x00\x00\x09"), "consistent", "auth-mismatch",
		},
		"a lease of its own": {
			put("lease", "\x00\x00\x00\x00\x00\x00\x00\x07", "\x08\x07\x10\x3c"), "diverged", "lease-mismatch",
		},
		"data ahead of its index": {applied(6), "diverged", "entry-applied-twice"},
		"a hole in the history":   {dropRecord(40), "diverged", ""},
		"a lost last write":       {dropRecord(0), "diverged", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			folder := fixtures.Unpack(t, "healthy-3.6")
			check(t, lab.EditDB(folder+"/m2/member/snap/db", c.edit))
			got := comparison(t, folder)
			suspects := map[string]string{"consistent": "[]", "diverged": "[m2]"}[c.verdict]
			lacksCode := c.code != "" && !slices.Contains(codesOf(got), c.code)
			if string(got.Verdict) != c.verdict || fmt.Sprint(got.Suspects) != suspects || lacksCode {
				t.Errorf("got %s %v %v", got.Verdict, got.Suspects, codesOf(got))
			}
		})
	}
}
