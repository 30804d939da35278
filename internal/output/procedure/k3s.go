package procedure

import (
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery/distribution"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// k3s manages the membership itself: deleting a node removes its member, and a server without data joins.
// See pkg/etcd in k3s-io/k3s.
type k3s struct {
	*writer
	program, service string
	stop             []string
}

func newK3s(w *writer) k3s {
	return k3s{writer: w, program: "k3s", service: "k3s", stop: []string{"systemctl stop k3s"}}
}

func (k k3s) serverDir() string { return "/var/lib/rancher/" + k.program + "/server" }

func (k k3s) configFile() string { return "/etc/rancher/" + k.program + "/config.yaml" }

func (k k3s) node(peer recovery.Peer) string {
	if peer.Name == "" {
		return k.placeholder("NODE")
	}
	return k.policy.Name(redact.Peer, distribution.NodeOf(peer.Name))
}

func (k k3s) nodes(peers []recovery.Peer) string { return prose.And(each(peers, k.node)) }

func (k k3s) replace() {
	k.add(fmt.Sprintf("As root on %s, stop the server. Have %s running.", k.nodes(k.Join), k.nodes(k.Stay)), k.stop...)
	k.disarmIfRaised(k)
	k.add("Delete "+prose.Pick(len(k.Join), "its node, which removes the member", "their nodes, which removes the members")+
		" from etcd. Labels and taints that were set by hand go too.",
		each(k.Join, func(peer recovery.Peer) string { return "kubectl delete node " + operand(k.node(peer)) })...)
	k.join(k.Join, k.contact())
}

func (k k3s) join(peers []recovery.Peer, to recovery.Peer) {
	db := k.serverDir() + "/db"
	for _, peer := range peers {
		k.add(fmt.Sprintf("On %s, see that %s or the service's flags give the token and a server URL that leads to %s: "+
			"without one it founds a new cluster. Then move its data aside, start it, and wait until the node is Ready.",
			k.node(peer), k.configFile(), k.node(to)),
			"mv "+db+" "+k.aside(db), "systemctl start "+k.service)
	}
}

func (k k3s) restore() {
	first := k.Stay[0]
	k.add(fmt.Sprintf("As root on %s, stop the server.", k.nodes(k.all())), k.stop...)
	k.add(fmt.Sprintf("Copy %s to %s as %s, and restore it there. If %s has a server URL, take it out for this. "+
		"Add any flags that the service passes, and on a new host --token with the old %s/token. The old data is "+
		"moved to %s/db/etcd-old-*.", k.file, k.node(first), copiedFile, k.configFile(), k.serverDir(), k.serverDir()),
		k.program+" server --cluster-reset --cluster-reset-restore-path="+copiedFile+" --etcd-s3=false")
	k.add("When it says to restart without --cluster-reset, start it.", "systemctl start "+k.service)
	k.join(k.all()[1:], first)
}

func (k k3s) disarm() {
	tls := k.serverDir() + "/tls/etcd/"
	etcdctl := plain{k.writer, " --cacert " + tls + "server-ca.crt --cert " + tls + "server-client.crt --key " +
		tls + "server-client.key"}.etcdctl
	k.add(prose.Sentences(k.alarmText(), k.compactionText(), fmt.Sprintf("Run this as root on %s, with an etcdctl "+
		"that you install.", k.node(k.contact()))), k.alarmCommands(etcdctl, k.good())...)
}

func (k k3s) check() {
	k.add("Check that every server is Ready, and that the API server finds etcd healthy.",
		"kubectl get nodes", "kubectl get --raw /readyz/etcd")
}
