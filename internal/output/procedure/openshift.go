package procedure

import (
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
)

// openShift leaves it to the etcd operator to add members, which it names after their nodes.
// See bindata/etcd in openshift/cluster-etcd-operator.
type openShift struct{ *writer }

const (
	patchEtcd      = "oc patch etcd/cluster --type=merge -p "
	quorumGuardOff = patchEtcd +
		`'{"spec":{"unsupportedConfigOverrides":{"useUnsupportedUnsafeNonHANonProductionUnstableEtcd":true}}}'`
	quorumGuardOn = patchEtcd + `'{"spec":{"unsupportedConfigOverrides":null}}'`
)

func (o openShift) redeploy() string {
	return fmt.Sprintf(patchEtcd+`'{"spec":{"forceRedeploymentReason":"recovery-%d"}}'`, o.Served)
}

func (o openShift) replace() {
	o.add(fmt.Sprintf("On %s, stop etcd and move its data aside.", prose.And(each(o.Join, o.name))),
		"sudo mkdir -p /var/lib/etcd-backup", "sudo mv "+manifests+"etcd-pod.yaml /var/lib/etcd-backup/",
		"sudo mv /var/lib/etcd "+o.aside("/var/lib/etcd"))
	o.disarmIfRaised(o)
	etcdctl := program{command: "oc -n openshift-etcd rsh -c etcdctl " + word("etcd-"+o.name(o.contact())) + " etcdctl"}
	if removals := o.removals(etcdctl, "member remove"); len(removals) > 0 {
		o.add(o.removalText(), removals...)
	}
	commands := []string{quorumGuardOff}
	for _, peer := range o.Join {
		for _, kind := range []string{"peer", "serving", "serving-metrics"} {
			commands = append(commands, "oc -n openshift-etcd delete secret "+word("etcd-"+kind+"-"+o.name(peer)))
		}
	}
	o.add("Turn off the quorum guard, delete the old certificates, and have the operator redeploy etcd.",
		append(commands, o.redeploy())...)
}

func (o openShift) restore() {
	const folder = "/home/core/recovered"
	first := o.name(o.Stay[0])
	o.add(fmt.Sprintf("Open SSH sessions to %s: the API server will be gone. On each, stop etcd. If the script is "+
		"missing, the release is older than this procedure: restore the snapshot by its own manual.",
		prose.And(each(o.all(), o.name))), "sudo -E /usr/local/bin/disable-etcd.sh")
	o.add(fmt.Sprintf("On %s, make a new folder %s. Copy %s into it as snapshot_recovered.db, and the "+
		"static_kuberesources_*.tar.gz of the newest backup of this same release. Then restore. The script deletes any "+
		"/var/lib/etcd-backup/member, so first move that away if you need it.", first, folder, o.file),
		"sudo -E /usr/local/bin/cluster-restore.sh "+folder)
	if len(o.all()) > 1 {
		o.add("When the API server answers, turn off the quorum guard, so that the operator adds the other members.",
			quorumGuardOff)
	}
}

// disarm goes round the API server, which an alarm puts out of action.
func (o openShift) disarm() {
	// The container has the endpoints and the certificates in its environment.
	etcdctl := func(...recovery.Peer) program {
		return program{command: `sudo crictl exec "$(sudo crictl ps -q --name '^etcdctl$')" etcdctl`}
	}
	o.add(prose.Sentences(o.alarmText(), o.compactionText(), "Run this on "+o.name(o.contact())+"."),
		o.alarmCommands(etcdctl, o.good())...)
}

func (o openShift) check() {
	o.add("Wait until the cluster has settled, which can take a quarter of an hour.", "oc adm wait-for-stable-cluster")
	if len(o.Join) > 0 || o.State != nil && len(o.Stay) > 1 {
		o.add("Turn the quorum guard back on.", quorumGuardOn)
	}
}
