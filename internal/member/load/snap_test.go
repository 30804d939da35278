package load_test

import (
	"context"
	"errors"
	"os"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/load"
)

func TestALargeSnapIsRefusedOnlyIfItIsFramed(t *testing.T) {
	const length = 1 << 20
	folder := t.TempDir()
	incidenttest.Must(t, fixtures.UnpackTo(folder, "learner-after-snapshot"))
	file := protowire.AppendBytes([]byte("\x08\x01\x12"), make([]byte, length))
	for _, c := range []struct {
		size, limit int
		problem     string // empty for a refusal
	}{
		{len(file), len(file) - 1, ""},
		{len(file), len(file), "it fails its checksum"},
		{len(file) - 1, length, "it cannot be decoded"},
	} {
		path := folder + "/m4/member/snap/0000000000000001-0000000000000001.snap"
		incidenttest.Must(t, os.WriteFile(path, file[:c.size], 0o644))
		problem := ""
		err := load.Members(t.Context(), incidenttest.Open(t, folder+"/m4").Members, keyspace.NewKeyTable(),
			load.Options{MaxEntry: int64(c.limit)}, func(_ context.Context, _ int, m *member.Member, _ *load.Prefix) error {
				problem = m.Snaps[0].Problem
				return nil
			})
		limit, isRefused := errors.AsType[*evidence.LimitError](err)
		if problem != c.problem || isRefused != (c.problem == "") || isRefused && limit.Kind != evidence.EntryLimit {
			t.Errorf("%+v: the problem is %q, and the error %v", c, problem, err)
		}
	}
}
