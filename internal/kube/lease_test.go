package kube_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
)

// storedByKubernetes returns the puts that a real kube-apiserver made under /registry.
func storedByKubernetes(t *testing.T) (records []bolt.Record) {
	t.Helper()
	content := fixtures.Used(t, fixtures.Unpack(t, "kubernetes-healthy")+"/m1/member/snap/db")
	db, err := bolt.Open(t.Context(), bytes.NewReader(content), int64(len(content)))
	if err != nil {
		t.Fatal(err)
	}
	_, err = db.Records(t.Context(), func(r *bolt.Record) error {
		if !r.Tombstone && kube.Resource(r.Key) != "" {
			put := bolt.Record{Revision: r.Revision, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)}
			records = append(records, put)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return records
}

func TestStoredLeases(t *testing.T) {
	holders := map[string]string{}
	for _, record := range storedByKubernetes(t) {
		object := kube.Decode(record.Key, record.Value)
		want := strings.HasPrefix(string(record.Key), "/registry/leases/")
		if object.IsLease() != want || kube.IsLeaseKey(record.Key) != want {
			t.Errorf("%s: want Lease to be %v", record.Key, want)
		}
		if !want {
			continue
		}
		holder := object.LeaseHolder()
		holders[string(record.Key)] = holder
		asJSON, err := json.Marshal(object.Tree)
		if err != nil || object.Encoding != kube.Protobuf || !bytes.Contains(record.Value, []byte(holder)) {
			t.Fatalf("%s: %s with the holder %q: %v", record.Key, object.Encoding, holder, err)
		}
		if got := kube.Decode([]byte("/tenant-a/leases/a/b"), asJSON).LeaseHolder(); got != holder {
			t.Errorf("%s: the holder is %q as JSON and %q as protobuf", record.Key, got, holder)
		}
	}
	if got := holders["/registry/leases/shop/controller"]; got != "controller-0" {
		t.Errorf("the last holder is %q", got)
	}
}

func TestWhatIsNoLease(t *testing.T) {
	for _, value := range []string{
		`{"apiVersion":"example.com/v1","kind":"Lease","spec":{"holderIdentity":"a"}}`, "plain", "k8s:enc:kms:v2:",
	} {
		if o := kube.Decode([]byte("/registry/leases/a/b"), []byte(value)); o.IsLease() || o.LeaseHolder() != "" {
			t.Errorf("%s counts as a Lease", value)
		}
	}
	for key, want := range map[string]bool{
		"/a/b/leases/shop/web": true, "leases/shop/web": true, "leases": false, "/registry/leases/shop/": false,
		"/registry/masterleases/10.0.0.1": false, "/registry/configmaps/leases/web": false,
	} {
		if kube.IsLeaseKey([]byte(key)) != want {
			t.Errorf("%s: want %v", key, want)
		}
	}
}
