package bolt_test

import (
	"bytes"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/fixtures"
)

func TestRevisionIsWhatEtcdReported(t *testing.T) {
	for _, name := range []string{
		"healthy-3.1", "healthy-3.7", "healthy-empty", "healthy-restored-bumped", "healthy-mixed-tombstone",
		"db-meta-destroyed",
	} {
		folder := fixtures.Unpack(t, name)
		want := *fixtures.Load(t, name).Members["m1"].Revision
		got, known, err := open(t, fixtures.Used(t, folder+"/m1/member/snap/db")).Revision(t.Context())
		if err != nil || !known || got != want {
			t.Errorf("%s: got %d, %v, %v; want %d", name, got, known, err, want)
		}
	}
}

func TestRevisionIsUnknownOnlyIfTheEndIsLost(t *testing.T) {
	intact := fixtures.Used(t, fixtures.Unpack(t, "healthy-3.6")+"/m1/member/snap/db")
	db := open(t, intact)
	var first, last bolt.Record
	_, err := db.Records(t.Context(), func(record *bolt.Record) error {
		if first.ValueOffset == 0 {
			first = *record
		}
		last.Revision = record.Revision
		if record.ValueOffset != 0 {
			last.ValueOffset = record.ValueOffset
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	withoutPageAt := func(offset int64) []byte {
		content := bytes.Clone(intact)
		clear(content[offset-offset%db.PageSize():][:db.PageSize()])
		return content
	}
	for name, c := range map[string]struct {
		content []byte
		want    int64
	}{
		"the first leaf": {withoutPageAt(first.ValueOffset), last.Revision},
		"the last leaf":  {withoutPageAt(last.ValueOffset), 0},
		"everything":     {nil, 0},
	} {
		got, known, err := open(t, c.content).Revision(t.Context())
		if err != nil || got != c.want || known != (c.want != 0) {
			t.Errorf("without %s: got %d, %v, %v; want %d", name, got, known, err, c.want)
		}
	}
}
