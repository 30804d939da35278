package dbfile_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/model"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery/dbfile"
)

// bucketOf reads one bucket with bbolt itself.
func bucketOf(t *testing.T, path, name string) map[string]string {
	t.Helper()
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true})
	incidenttest.Must(t, err)
	rows := map[string]string{}
	err = db.View(func(tx *bbolt.Tx) error {
		return tx.Bucket([]byte(name)).ForEach(func(key, value []byte) error {
			rows[string(key)] = string(value)
			return nil
		})
	})
	incidenttest.Must(t, errors.Join(err, db.Close()))
	return rows
}

func TestTheBucketsAreThoseThatEtcdWrote(t *testing.T) {
	for _, name := range []string{"healthy-auth", "kubernetes-healthy"} {
		folder := fixtures.Unpack(t, name) + "/m1"
		m := incidenttest.Analyze(t, folder).Members[0]
		state := m.DB.State
		credentials, err := dbfile.CredentialsOf(t.Context(), m.DB.Store)
		incidenttest.Must(t, err)
		contents := dbfile.Contents{
			Keys: m.DB.History, Compacted: state.FinishedCompaction, Index: state.ConsistentIndex, Term: state.Term,
			Leases: state.Leases, Auth: model.NewAuth(state.Auth), Credentials: credentials, Release: m.Release(),
		}
		file, err := os.Create(filepath.Join(t.TempDir(), "db"))
		incidenttest.Must(t, err)
		trailer, err := contents.Write(t.Context(), file)
		incidenttest.Must(t, errors.Join(err, file.Close()))

		written, err := os.ReadFile(file.Name())
		incidenttest.Must(t, err)
		body, hasTrailer := bytes.CutSuffix(written, trailer)
		if !hasTrailer || sha256.Sum256(body) != [sha256.Size]byte(trailer) {
			t.Errorf("%s: the file does not end in its SHA-256", name)
		}
		original := folder + "/member/snap/db"
		for _, bucket := range []string{"key", "lease", "authUsers", "authRoles"} {
			if got, want := bucketOf(t, file.Name(), bucket), bucketOf(t, original, bucket); !maps.Equal(got, want) {
				t.Errorf("%s: the %d rows of %s are not etcd's %d", name, len(got), bucket, len(want))
			}
		}
		got, want := bucketOf(t, file.Name(), "meta"), bucketOf(t, original, "meta")
		for _, key := range []string{"consistent_index", "term", "finishedCompactRev", "storageVersion"} {
			if got[key] != want[key] {
				t.Errorf("%s: %s is %q, want %q", name, key, got[key], want[key])
			}
		}
		if members := bucketOf(t, file.Name(), "members"); len(members) > 0 {
			t.Errorf("%s: the old members are kept", name)
		}
	}
}
