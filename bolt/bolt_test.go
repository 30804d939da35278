package bolt_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/fixtures"
)

func Example() {
	folder, _ := os.MkdirTemp("", "example")
	defer func() { _ = os.RemoveAll(folder) }()
	_ = fixtures.UnpackTo(folder, "db-leaf-zeroed")
	content, _ := os.ReadFile(folder + "/m2/member/snap/db")

	ctx := context.Background()
	db, err := bolt.Open(ctx, bytes.NewReader(content), int64(len(content)))
	if err != nil {
		log.Panic(err)
	}
	var head int64
	scan, _ := db.Records(ctx, func(record *bolt.Record) error { head = record.Revision; return nil })
	fmt.Println(head, scan.Damage[0].Reason, scan.Damage[0].FirstLost, scan.Damage[0].LastLost)
	// Output: 787 page 100 reads as zeros 504 543
}

func open(t testing.TB, content []byte) *bolt.DB {
	db, err := bolt.Open(t.Context(), bytes.NewReader(content), int64(len(content)))
	if err != nil {
		t.Fatal(err)
	}
	return db
}

func requireSameAsBbolt(t *testing.T, path string) {
	var ours, theirs bytes.Buffer
	complete, err := open(t, fixtures.Used(t, path)).Raw(t.Context(), func(bucket string, key, value []byte) error {
		if key != nil {
			fmt.Fprintf(&ours, "%s %x %x\n", bucket, key, value)
		}
		return nil
	})
	reference, openErr := bbolt.Open(path, 0o400, &bbolt.Options{ReadOnly: true})
	if err != nil || openErr != nil || !complete {
		t.Fatal(err, openErr, complete)
	}
	defer func() { _ = reference.Close() }()
	err = reference.View(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
			return bucket.ForEach(func(key, value []byte) error {
				_, err := fmt.Fprintf(&theirs, "%s %x %x\n", name, key, value)
				return err
			})
		})
	})
	if err != nil || ours.Len() == 0 || !bytes.Equal(ours.Bytes(), theirs.Bytes()) {
		t.Errorf("read %d bytes of rows, bbolt %d: %v", ours.Len(), theirs.Len(), err)
	}
}

func TestReadsWhatBboltReads(t *testing.T) {
	for minor := 1; minor <= 7; minor++ {
		requireSameAsBbolt(t, fixtures.Unpack(t, fmt.Sprint("healthy-3.", minor))+"/m1/member/snap/db")
	}
}

func TestAnyPageSize(t *testing.T) {
	for _, size := range []int{1024, 16384, 65536} {
		path := filepath.Join(t.TempDir(), "db")
		db, err := bbolt.Open(path, 0o600, &bbolt.Options{PageSize: size, NoSync: true})
		if err != nil {
			t.Fatal(err)
		}
		err = db.Update(func(tx *bbolt.Tx) error {
			bucket, err := tx.CreateBucket([]byte("key"))
			for n := uint64(0); n < 3000 && err == nil; n++ {
				err = bucket.Put(binary.BigEndian.AppendUint64(nil, n), bytes.Repeat([]byte{1}, int(n)))
			}
			return err
		})
		if closeErr := db.Close(); err != nil || closeErr != nil {
			t.Fatal(err, closeErr)
		}
		requireSameAsBbolt(t, path)
		content := fixtures.Used(t, path)
		clear(content[:size])
		if open(t, content).PageSize() != int64(size) {
			t.Errorf("without its first meta page, the page size %d was not found", size)
		}
	}
}

func FuzzPages(f *testing.F) {
	content := fixtures.Used(f, fixtures.Unpack(f, "healthy-auth")+"/m1/member/snap/db")
	f.Add(uint32(8200), []byte{0xff, 0xff}, uint32(0))
	f.Fuzz(func(t *testing.T, at uint32, patch []byte, cut uint32) {
		broken := bytes.Clone(content[:len(content)-int(cut)%len(content)])
		copy(broken[int(at)%len(broken):], patch)
		db, last, visits := open(t, broken), int64(0), 0
		_, stateErr := db.State(t.Context())
		scan, err := db.Records(t.Context(), func(record *bolt.Record) error {
			if record.Revision < last || !bytes.HasPrefix(broken[record.ValueOffset:], record.Value) {
				t.Errorf("revision %d follows %d, or its value is not at its offset", record.Revision, last)
			}
			last, visits = record.Revision, visits+1
			return nil
		})
		salvageErr := db.Salvage(t.Context(), func(*bolt.Record) error { return nil })
		_, complete := db.Sweep(t.Context(), bytes.NewReader(broken), func(int, *bolt.Record) bool { visits--; return true })
		if complete && (len(scan.Damage) > 0 || visits != 0) {
			t.Errorf("a sweep passed over %v, or %d records", scan.Damage, visits)
		}
		if err != nil || stateErr != nil || salvageErr != nil {
			t.Errorf("bad bytes gave an error: %v %v %v", err, stateErr, salvageErr)
		}
	})
}

func TestAnInlineBucketOutOfOrderIsDamage(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{NoSync: true})
	if err != nil {
		t.Fatal(err)
	}
	row := func(revision uint64) []byte {
		return append(binary.BigEndian.AppendUint64(nil, revision), "_\x00\x00\x00\x00\x00\x00\x00\x00t"...)
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucket([]byte("key"))
		for revision := uint64(2); revision < 21 && err == nil; revision++ {
			err = bucket.Put(row(revision), []byte("\x0a\x01k"))
		}
		return err
	})
	if closeErr := db.Close(); err != nil || closeErr != nil {
		t.Fatal(err, closeErr)
	}
	content := fixtures.Used(t, path)
	_, known, _ := beyond(t, content, nil)
	_, _, scan := beyond(t, bytes.Replace(content, row(18), row(2), 1), known)
	if len(known) != 1 || len(scan.Damage) != 1 {
		t.Errorf("got the marks %v and the damage %v", known, scan.Damage)
	}
}

func TestSalvageOutsideGivesWhatTheScanDidNot(t *testing.T) {
	db := open(t, fixtures.Used(t, fixtures.Unpack(t, "kubernetes-aged")+"/m1/member/snap/db"))
	type place struct{ revision, offset int64 }
	into := func(counts map[place]int) func(*bolt.Record) error {
		return func(r *bolt.Record) error { counts[place{r.Revision, r.ValueOffset}]++; return nil }
	}
	whole, inParts := map[place]int{}, map[place]int{}
	scan, err := db.Records(t.Context(), into(inParts))
	inTree := len(inParts)
	if err := errors.Join(err, db.SalvageOutside(t.Context(), scan, into(inParts)), db.Salvage(t.Context(), into(whole))); err != nil {
		t.Fatal(err)
	}
	if len(whole) == inTree || !maps.Equal(whole, inParts) {
		t.Errorf("the tree has %d records, the file %d, and the two parts %d", inTree, len(whole), len(inParts))
	}
}
