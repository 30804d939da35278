package procedure

import (
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery/distribution"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// bitnami names each member after its pod, and a pod with an empty volume adds itself.
// See etcd_initialize in the image's libetcd.sh.
type bitnami struct{ *writer }

// chart returns the names that the peer URLs give, as they may be shown.
func (b bitnami) chart() (statefulSet, namespace string) {
	for _, peer := range b.all() {
		for _, url := range peer.PeerURLs {
			if pod, isPod := distribution.PodOf(url); isPod {
				return b.policy.Name(redact.Peer, pod.StatefulSet), b.policy.Name(redact.URL, pod.Namespace)
			}
		}
	}
	return b.placeholder("STATEFULSET"), b.placeholder("NAMESPACE")
}

func (b bitnami) kubectl() string {
	_, namespace := b.chart()
	return "kubectl -n " + word(namespace)
}

// etcdctl runs in a good pod, with a terminal if it has to ask for the password.
func (b bitnami) etcdctl(peers ...recovery.Peer) program {
	exec := " exec "
	if b.HasAuth {
		exec = " exec -it "
	}
	etcdctl := plain{writer: b.writer}.etcdctl(peers...)
	etcdctl.command = b.kubectl() + exec + word("pod/"+b.name(b.contact())) + " -- etcdctl"
	return etcdctl
}

func (b bitnami) replace() {
	b.add(fmt.Sprintf("See that %s %s ready: an empty pod that reaches no peer founds a new cluster. See also that "+
		"startFromSnapshot is off in the release's values, and in charts that have it, that initialClusterState is "+
		"existing. If clients use TLS, add --cacert, --cert and --key to each etcdctl below.",
		prose.And(each(b.Stay, b.name)), prose.Pick(len(b.Stay), "is", "are")), b.kubectl()+" get pods")
	if removals := b.removals(b.etcdctl(b.contact()), "member remove"); len(removals) > 0 {
		b.add(b.removalText()+" A removed pod may erase its own data when it restarts.", removals...)
	}
	for _, peer := range b.Join {
		b.add(fmt.Sprintf("Delete the volume of %s, of which only your copy then remains, and its pod. Wait until the "+
			"new pod is ready; if it stays Pending, delete it once more.", b.name(peer)),
			b.kubectl()+" delete "+word("pvc/data-"+b.name(peer))+" --wait=false",
			b.kubectl()+" delete "+word("pod/"+b.name(peer)))
	}
	b.disarmIfRaised(b)
	b.restartClients()
}

func (b bitnami) restore() {
	statefulSet, namespace := b.chart()
	claim := statefulSet + "-recovered"
	b.add("Stop the old release. Its volumes stay. With disasterRecovery on, do not start it again: it would "+
		"restore its own last snapshot over them.",
		b.kubectl()+" scale "+word("statefulset/"+statefulSet)+" --replicas=0")
	b.add(fmt.Sprintf("Make a volume claim %s that every new pod can mount, and put %s in it as recovered.db, "+
		"readable by user 1001.", claim, b.file))
	install := fmt.Sprintf("helm -n %s install -f values.yaml --set replicaCount=%d --set startFromSnapshot.enabled=true "+
		"--set %s --set startFromSnapshot.snapshotFilename=recovered.db --set %s %s bitnami/etcd",
		word(namespace), len(b.Stay), word("startFromSnapshot.existingClaim="+claim), word("fullnameOverride="+claim),
		operand(claim))
	text := "Install a new release from it, with the old chart version and, in values.yaml, the old etcd values."
	if b.HasAuth {
		text += " They must give the old root password."
	}
	b.add(text, install)
	b.add(fmt.Sprintf("Point the clients at the service %s, and restart them. Then turn startFromSnapshot off, or a "+
		"pod that loses its volume restores this snapshot again.", claim))
}

func (b bitnami) disarm() {
	b.add(prose.Sentences(b.alarmText(), b.compactionText()), b.alarmCommands(b.etcdctl, b.all())...)
}

func (b bitnami) check() {
	statefulSet, _ := b.chart()
	rollout := b.kubectl() + " rollout status "
	if b.Action == recovery.Restore {
		b.add("Check that every pod is ready.", rollout+word("statefulset/"+statefulSet+"-recovered"))
		return
	}
	b.add("Check that every pod is ready, and with writes paused, that all report the same.",
		append([]string{rollout + word("statefulset/"+statefulSet)}, b.onEach(b.etcdctl, b.all(), "endpoint hashkv")...)...)
}
