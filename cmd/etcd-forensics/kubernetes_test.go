package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcd-forensics/etcd-forensics/fixtures/lab"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
)

var (
	kubernetesPrograms = flag.String("kubernetes", "", "the folder of kube-apiserver, kube-controller-manager and kubectl")
	keepStory          = flag.String("keep-story", "", "a new folder in which to keep the evidence of the deleted namespace")
)

const (
	threeProviders = `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers:
  - aescbc: {keys: [{name: "aescbckey-2026-03-09T09:46:54+01:00", secret: YWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWE=}]}
- resources: [configmaps]
  providers:
  - secretbox: {keys: [{name: key2, secret: YmJiYmJiYmJiYmJiYmJiYmJiYmJiYmJiYmJiYmJiYmI=}]}
- resources: [widgets.example.com]
  providers:
  - aesgcm: {keys: [{name: key3, secret: Y2NjY2NjY2NjY2NjY2NjYw==}]}
`
	widgetDefinition = `{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
	"metadata": {"name": "widgets.example.com"},
	"spec": {"group": "example.com", "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"}, "versions": [{
		"name": "v1", "served": true, "storage": true, "selectableFields": [{"jsonPath": ".colour"}],
		"additionalPrinterColumns": [{"name": "Colour", "type": "string", "jsonPath": ".colour"}], "subresources": {"status": {}},
		"schema": {"openAPIV3Schema": {
			"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {"colour": {"type": "string"}}}}}]}}`
	nodeLease = `---
{"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": %q, "namespace": "kube-node-lease"},
 "spec": {"holderIdentity": %[1]q, "renewTime": %q}}
`
)

type realKubernetes struct {
	*testing.T
	*lab.ControlPlane
	ctx context.Context
}

func (k realKubernetes) kubectl(input string, arguments ...string) []byte {
	k.Helper()
	output, err := k.Kubectl(k.ctx, []byte(input), arguments...)
	check(k.T, err)
	return output
}

// heartbeats renews the Leases of three nodes. The clock of node-c is 90 seconds ahead.
func (k realKubernetes) heartbeats(rounds int) {
	for range rounds {
		for node, ahead := range map[string]time.Duration{"node-a": 0, "node-b": 0, "node-c": 90 * time.Second} {
			now := time.Now().Add(ahead).UTC().Format("2006-01-02T15:04:05.000000Z")
			k.kubectl(fmt.Sprintf(nodeLease, node, now), "apply", "--server-side", "--field-manager=kubelet", "--validate=false", "-f-")
		}
	}
}

// chosenByServer matches the fields that differ each time that an object is created.
var chosenByServer = regexp.MustCompile(`^status|^metadata.(uid|resourceVersion|creationTimestamp|generation|ownerReferences)|` +
	`controller-uid$|^spec.clusterIPs?|^spec.ports.\[1\].nodePort$|^spec.(volumes|containers.\[0\].volumeMounts).\[0\].name$`)

func (k realKubernetes) objects() []*kube.Node {
	var list struct{ Items []json.RawMessage }
	check(k.T, json.Unmarshal(k.kubectl("", "get", "-f", "testdata/payments.yaml", "-o", "json"), &list))
	var trees []*kube.Node
	for _, item := range list.Items {
		trees = append(trees, kube.Decode(nil, item).Tree)
	}
	return trees
}

// TestNamespaceComesBack deletes a namespace on real Kubernetes, and creates it again from the evidence.
func TestNamespaceComesBack(t *testing.T) {
	if *kubernetesPrograms == "" {
		t.Skip("needs -kubernetes; run make undelete")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	defer lab.ShrinkEmbeddedSegments()()
	cluster, err := lab.New(lab.Config{Dir: t.TempDir(), Members: 1, SnapshotCount: 20, ByHand: true})
	check(t, err)
	defer cluster.Stop()
	check(t, cluster.Start(ctx))
	etcd, story := cluster.Members[0], t.TempDir()
	if *keepStory != "" {
		story = *keepStory
	}
	keys := write(t, story+"/encryption.yaml", []byte(threeProviders))
	k := realKubernetes{t, &lab.ControlPlane{Programs: *kubernetesPrograms, Dir: t.TempDir()}, ctx}
	defer k.Stop()
	check(t, k.Start(ctx, etcd, keys))
	k.kubectl(widgetDefinition, "create", "-f-")
	check(t, k.Await(ctx, "get", "widgets"))
	k.kubectl("", "create", "-f", "testdata/payments.yaml")
	check(t, k.Await(ctx, "-n", "payments", "wait", "deployment/api", "--for=jsonpath={.status.replicas}=2"))
	k.heartbeats(3)

	// The log will start after the objects were made, and two of them change after the backup.
	status, err := pb.NewMaintenanceClient(etcd.Conn).Status(ctx, &pb.StatusRequest{})
	check(t, err)
	check(t, lab.SaveBackup(ctx, etcd.Conn, story+"/backup.db"))
	k.heartbeats(3)
	uid := k.kubectl("", "-n", "payments", "get", "deployment/api", "-o", "jsonpath={.metadata.uid}")
	k.kubectl("", "--token=farah", "-n", "payments", "patch", "configmap/settings", "-p", fmt.Sprintf(`{"data": {"version": "2"},
		"metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "api", "uid": %q}]}}`, uid))
	k.kubectl("", "--token=farah", "-n", "payments", "set", "image", "deployment/api", "api=example.com/api:2")
	k.heartbeats(3)
	originals := k.objects()
	if _, err := k.Kubectl(ctx, nil, "--token=dara", "delete", "namespace", "payments"); err == nil {
		t.Fatal("dara was not refused")
	}
	k.kubectl("", "--token=farah", "delete", "namespace", "payments")
	k.heartbeats(4)
	head, err := pb.NewKVClient(etcd.Conn).Range(ctx, &pb.RangeRequest{Key: []byte("-")})
	check(t, err)
	_, err = pb.NewKVClient(etcd.Conn).Compact(ctx, &pb.CompactionRequest{Revision: head.Header.Revision, Physical: true})
	check(t, err)
	k.heartbeats(2)
	k.Stop()
	etcd.Stop()
	check(t, etcd.Purge(status.RaftIndex))
	check(t, os.CopyFS(story+"/m1", os.DirFS(etcd.Dir)))
	write(t, story+"/audit.log", read(t, filepath.Join(k.Dir, "audit.log")))

	manifests := checkStory(t, story)
	check(t, etcd.Start(ctx))
	check(t, k.Start(ctx, etcd, keys))
	k.kubectl("", "create", "-f", manifests)
	// The garbage collector gets its chance to delete what names an old owner.
	check(t, k.Await(ctx, "-n", "payments", "wait", "deployment/api", "--for=jsonpath={.status.replicas}=2"))
	time.Sleep(5 * time.Second)
	for i, again := range k.objects() {
		changes := slices.DeleteFunc(kube.Changes(originals[i], again), func(c kube.Change) bool {
			path := strings.Join(c.Path, ".")
			return chosenByServer.MatchString(path) || path == "metadata.annotations.deployment.kubernetes.io/revision"
		})
		for _, c := range changes {
			text, _ := json.Marshal([]*kube.Node{c.Before, c.After})
			t.Errorf("object %d differs in %v: %s", i, c.Path, text)
		}
	}
	t.Logf("compared %d objects", len(originals))
	k.deleteDefinitionAndUndelete(etcd.Dir, keys)
}

// A definition is stored in another version than the API server takes.
func (k realKubernetes) deleteDefinitionAndUndelete(dataDir, keys string) {
	spec := func() string {
		return string(k.kubectl("", "get", "crd/widgets.example.com", "-o", "jsonpath={.spec}"))
	}
	original, folder := spec(), k.TempDir()
	k.kubectl("", "delete", "crd/widgets.example.com")
	k.heartbeats(2)
	check(k.T, os.CopyFS(folder+"/m1", os.DirFS(dataDir)))
	result := invoke(k.T, "undelete", folder+"/m1", "--prefix", "/registry/apiextensions.k8s.io/", "--encryption-config", keys,
		"--manifests", folder+"/again.yaml")
	k.kubectl("", "create", "-f", folder+"/again.yaml")
	if again := spec(); again != original {
		k.Errorf("the definition was %s, and is %s:\n%s", original, again, result.out)
	}
}
