package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"

	"github.com/etcd-forensics/etcd-forensics/fixtures/lab"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery/distribution"
)

// installation is what a distribution leaves in etcd. In name and url, # stands for a member's number.
type installation struct {
	keys      map[string]string
	name, url string
}

// install has etcd store the keys, and makes three members of the result. Nothing listens on their URLs.
func (i installation) install(t *testing.T) (members []string) {
	cluster, err := lab.New(lab.Config{Dir: t.TempDir(), Members: 1})
	check(t, err)
	defer cluster.Stop()
	check(t, cluster.Start(t.Context()))
	conn, folder := cluster.Members[0].Conn, t.TempDir()
	for key, value := range i.keys {
		_, err := pb.NewKVClient(conn).Put(t.Context(), &pb.PutRequest{Key: []byte(key), Value: []byte(value)})
		check(t, err)
	}
	check(t, lab.SaveBackup(t.Context(), conn, folder+"/backup.db"))
	var peers []string
	for _, number := range []string{"0", "1", "2"} {
		peers = append(peers, strings.ReplaceAll(i.name+"="+i.url, "#", number))
		members = append(members, filepath.Join(folder, "m"+number))
	}
	for at, peer := range peers {
		name, url, _ := strings.Cut(peer, "=")
		check(t, snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
			SnapshotPath: folder + "/backup.db", Name: name, OutputDataDir: members[at],
			PeerURLs: []string{url}, InitialCluster: strings.Join(peers, ","),
		}))
	}
	return members
}

const (
	kubeadmKey = "/registry/configmaps/kube-system/kubeadm-config"
	nodeURL    = "https://192.0.2.1#:2380"
)

var installations = map[distribution.Name]installation{
	distribution.Etcd: {map[string]string{"/app/k3s/apiaddresses": ""}, "zeta#", nodeURL},
	distribution.Kubeadm: {
		map[string]string{kubeadmKey: "dns: {}\netcd:\n  local:\n    dataDir: /data/zeta\nkind: x\n"}, "zeta#", nodeURL,
	},
	distribution.K3s:       {map[string]string{"k3s/apiaddresses": ""}, "zeta-#-0a1b2c3#", nodeURL},
	distribution.RKE2:      {map[string]string{"/registry/secrets/kube-system/rke2-serving": ""}, "zeta-#-0a1b2c3#", nodeURL},
	distribution.OpenShift: {map[string]string{"/openshift.io/routes/shop/web": ""}, "zeta#.example.com", nodeURL},
	distribution.Talos: {
		map[string]string{"/registry/minions/a": "k8s\x00talos.dev/owned-labels"}, "zeta#", "https://[2001:db8::1#]:2380",
	},
	// The keys are those of a guest: the chart is what runs this etcd.
	distribution.Bitnami: {
		map[string]string{kubeadmKey: ""}, "zeta-etcd-#", "http://zeta-etcd-#.zeta-etcd-headless.zeta-ns.svc.cluster.local:2380",
	},
}

// stepsOf cuts a plan down to the distribution and its steps.
func stepsOf(t *testing.T, arguments ...string) string {
	result := invoke(t, append([]string{"recover"}, arguments...)...)
	at := strings.Index(result.out, "\nDistribution ")
	if at < 0 {
		t.Fatalf("%+v", result)
	}
	for _, step := range stepsIn(result.out) {
		for _, line := range step.lines {
			if complaint, err := exec.Command("sh", "-n", "-c", "true "+line).CombinedOutput(); err != nil {
				t.Errorf("%s: %s", line, complaint)
			}
		}
	}
	return strings.TrimSuffix(result.out[at+1:], "Nothing was run, and no input file was changed.\n")
}

func TestEachDistributionGetsItsOwnSteps(t *testing.T) {
	for _, name := range distribution.Names {
		t.Run(string(name), func(t *testing.T) {
			t.Parallel()
			members, page := installations[name].install(t), ""
			// With one db lost there is a quorum, and with two there is none.
			for _, m := range []string{members[2], members[1]} {
				check(t, os.Remove(m+"/member/snap/db"))
				page += stepsOf(t, members...)
				hidden := invoke(t, append([]string{"recover", "--anonymize"}, members...)...).out
				for _, secret := range []string{"zeta", "192.0.2", "db8"} {
					if strings.Contains(hidden, secret) || !strings.Contains(hidden, "\n2. ") {
						t.Errorf("--anonymize shows %q, or no steps:\n%s", secret, hidden)
					}
				}
			}
			golden(t, "testdata/steps/"+string(name)+".txt", page)

			plan, _ := decode[report.Recovery](t, "recover",
				append([]string{"recover", "--output", t.TempDir() + "/plain.db"}, members...)...)
			leadsToBump := strings.Contains(fmt.Sprint(plan.Steps), "--output bumped-plain.db --bump.")
			if plan.Distribution.Name != name || leadsToBump != name.RestoresByItself() {
				t.Errorf("%+v, and for a snapshot without a bump: %s", plan.Distribution, plan.Steps)
			}
		})
	}
}

func TestADistributionIsNotGuessed(t *testing.T) {
	for reason, i := range map[string]installation{
		"signs of kubeadm and Talos": {map[string]string{kubeadmKey: "", "talos:v1:manifestApplyMutex/1": ""}, "a#", nodeURL},
		"kubeadm stores data here":   {map[string]string{kubeadmKey: "dns: {}\netcd:\n  external:\n"}, "a#", nodeURL},
		"k3s stores data here":       {map[string]string{"/registry/secrets/kube-system/k3s-serving": ""}, "a#", nodeURL},
		"OpenShift stores data here": {
			map[string]string{"/openshift.io/a": ""}, "etcd-#", "https://etcd-#.etcd-discovery.hosted.svc:2380",
		},
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			plan, _ := decode[report.Recovery](t, "recover", "recover", i.install(t)[0])
			if found := plan.Distribution; found.Name != distribution.Etcd || !strings.Contains(found.Reason, reason) {
				t.Errorf("%+v", found)
			}
		})
	}
}

// The shell must hand each name to the program as one argument, and not as a flag.
func TestNamesStayTextInPrintedCommands(t *testing.T) {
	const name = "-it's --a $(exit 1) `name` that is long enough to be wrapped at the end of a line --b --c --d "
	members := installation{nil, name + "#", nodeURL}.install(t)
	for _, c := range []struct{ lost, program, before, want string }{
		{members[2], "etcdctl member add", "--", name + "2"}, {members[1], "etcdutl", "--name", name + "0"},
	} {
		check(t, os.Remove(c.lost+"/member/snap/db"))
		page := stepsOf(t, members...)
		_, command, _ := strings.Cut(strings.ReplaceAll(page, "\\\n", "\\\r"), "     "+c.program)
		command, _, _ = strings.Cut(command, "\n")
		output, err := shell(t.TempDir(), `printf '%s\n'`+strings.ReplaceAll(command, "\r", "\n"))
		check(t, err)
		arguments := strings.Split(output, "\n")
		if at := slices.Index(arguments, c.want); at < 1 || arguments[at-1] != c.before {
			t.Errorf("%s gets %q from:\n%s", c.program, arguments, page)
		}
	}
}
