package compare_test

import (
	"encoding/json"
	"errors"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/compare"
	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
)

func TestTheResultIsTheCommandsJSON(t *testing.T) {
	command := filepath.Join(t.TempDir(), "etcd-forensics.exe")
	if output, err := exec.Command("go", "build", "-o", command, "../cmd/etcd-forensics").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for _, name := range []string{
		"healthy-backup", "kubernetes-lost-write", "skipped-before-window", "db-deleted", "wal-bitflip",
		"different-clusters", "split-brain",
	} {
		members := incidenttest.Args(t, name)
		got, err := compare.Members(t.Context(), members, compare.Options{Limit: 3})
		incidenttest.Must(t, err)
		// The exit code is not 0 where something is found.
		printed, exit := exec.Command(command,
			append([]string{"compare", "--format=json", "--limit=3"}, members...)...).Output()
		want := &compare.Result{}
		if err := json.Unmarshal(printed, want); err != nil {
			t.Fatalf("%s: %v: %v", name, exit, err)
		}
		if !reflect.DeepEqual(got, want) || !slices.Contains(fixtures.Load(t, name).Verdict, string(got.Verdict)) {
			t.Errorf("%s: got\n%+v\nand from the command\n%+v", name, got, want)
		}
	}
	folder := fixtures.Unpack(t, "kubernetes-aged")
	got, err := compare.Backups(t.Context(), []string{folder}, compare.Options{})
	printed, _ := exec.Command(command, "backups", "--format=json", folder).Output()
	want := &compare.BackupsResult{}
	if incidenttest.Must(t, errors.Join(err, json.Unmarshal(printed, want))); !reflect.DeepEqual(got, want) {
		t.Errorf("got\n%+v\nand from the command\n%+v", got, want)
	}
}

func TestKeyFile(t *testing.T) {
	members := incidenttest.Args(t, "crash-skips-entry-3.5")
	keyFile, policy := incidenttest.Key(t, "the key with which the digest is made")
	members[0] = incidenttest.Digest(t, incidenttest.Analyze(t, members[0]).Members[0], policy)
	got, err := compare.Members(t.Context(), members, compare.Options{KeyFile: keyFile})
	incidenttest.Must(t, err)
	want := &compare.Divergence{Revision: 154, Exact: true, RaftIndex: 192}
	if !reflect.DeepEqual(got.FirstDivergence, want) || !slices.Equal(got.Suspects, []string{"m1"}) {
		t.Errorf("got %+v, and the suspects %v", got.FirstDivergence, got.Suspects)
	}
	for _, bad := range []string{"", keyFile + ".absent"} {
		if _, err := compare.Members(t.Context(), members, compare.Options{KeyFile: bad}); err == nil {
			t.Errorf("the key file %q is accepted", bad)
		}
	}
}

func TestEachLimitHoldsByItself(t *testing.T) {
	archive := []string{fixtures.Path("healthy-3.5.tar.zst")}
	for _, limits := range []compare.Limits{{DB: 4096}, {WAL: 4096}, {Entry: 64}, {Unpack: 4096}} {
		_, err := compare.Members(t.Context(), archive, compare.Options{Limits: limits, TempDir: t.TempDir()})
		exceeded, ok := errors.AsType[*evidence.LimitError](err)
		if !ok || exceeded.Limit != max(limits.DB, limits.WAL, limits.Entry, limits.Unpack) {
			t.Errorf("%+v: got %v", limits, err)
		}
	}
	got, err := compare.Members(t.Context(), archive, compare.Options{Limits: compare.Limits{Entry: 1 << 20}})
	if err != nil || got.Verdict != compare.Consistent {
		t.Errorf("within the limits, got %+v: %v", got, err)
	}
}
