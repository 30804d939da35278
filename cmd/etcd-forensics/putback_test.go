package main

import (
	"os/exec"
	"regexp"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcd-forensics/etcd-forensics/fixtures/lab"
)

func TestTheManualPutsAnExportBack(t *testing.T) {
	for _, program := range []string{"jq", "curl"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("needs " + program)
		}
	}
	ctx, folder := t.Context(), t.TempDir()
	cluster, err := lab.New(lab.Config{Dir: t.TempDir(), Members: 1, Gateway: true})
	check(t, err)
	defer cluster.Stop()
	check(t, cluster.Start(ctx))
	m := cluster.Members[0]
	put := func(key, value string, lease int64) {
		_, err := pb.NewKVClient(m.Conn).Put(ctx, &pb.PutRequest{Key: []byte(key), Value: []byte(value), Lease: lease})
		check(t, err)
	}
	lease, err := pb.NewLeaseClient(m.Conn).LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: 3600})
	check(t, err)
	want := map[string]string{"/app/$(a) \\n\xff": "\x00\xff\n", "/app/empty": "", "/app/rewritten": "old"}
	for key, value := range want {
		put(key, value, 0)
	}
	put("/app/lock", "held", lease.ID)
	all := &pb.RangeRequest{Key: []byte("/app/"), RangeEnd: []byte("/app0")}
	_, err = pb.NewKVClient(m.Conn).DeleteRange(ctx, &pb.DeleteRangeRequest{Key: all.Key, RangeEnd: all.RangeEnd})
	check(t, err)
	m.Stop()
	if result := invoke(t, "undelete", m.Dir, "--prefix", "/app/", "--export", folder+"/deleted.jsonl"); result.code != exitOK {
		t.Fatal(result.err)
	}
	check(t, m.Start(ctx))
	want["/app/rewritten"] = "new"
	put("/app/rewritten", "new", 0)

	script := regexp.MustCompile("(?s)```sh\n(.*?)```").FindSubmatch(read(t, "../../docs/undelete.md"))[1]
	if output, err := shell(folder, "export no_proxy=127.0.0.1 ENDPOINT="+m.ClientURL+"\n"+string(script)); err != nil {
		t.Fatal(err, output)
	}
	got, err := pb.NewKVClient(m.Conn).Range(ctx, all)
	if check(t, err); len(got.Kvs) != len(want) {
		t.Fatalf("the keys are %v", got.Kvs)
	}
	for _, kv := range got.Kvs {
		if value, isWanted := want[string(kv.Key)]; !isWanted || value != string(kv.Value) {
			t.Errorf("%q is %q", kv.Key, kv.Value)
		}
	}
}
