package procedure

import (
	"cmp"
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// kubeadm runs etcd as a static pod, and names each member after its node. A member joins as in
// CreateStackedEtcdStaticPodManifestFile, but by hand: that phase needs a token and a working API server.
type kubeadm struct {
	plain
	dataDir string
}

const (
	manifests = "/etc/kubernetes/manifests/"
	// The kubelet runs every file in manifests, whatever its name, so a stopped pod's must lie elsewhere.
	stoppedManifests = "/etc/kubernetes/stopped/"
	controlPlane     = "{etcd,kube-apiserver,kube-controller-manager,kube-scheduler}.yaml"
)

func newKubeadm(w *writer) kubeadm {
	const pki = "/etc/kubernetes/pki/etcd/"
	tls := " --cacert " + pki + "ca.crt --cert " + pki + "healthcheck-client.crt --key " + pki + "healthcheck-client.key"
	return kubeadm{plain{w, tls}, cmp.Or(w.policy.Name(redact.Path, w.Distribution.DataDir), "/var/lib/etcd")}
}

func (k kubeadm) replace() {
	k.stop(k.Join, "etcd.yaml", "etcd", "etcdctl")
	k.removeAndJoin(k.join)
	k.restartClients()
}

func (k kubeadm) stop(peers []recovery.Peer, files, what, tools string) {
	k.add(fmt.Sprintf("As root on %s, stop %s, and wait until crictl lists no etcd. The later steps need %s "+
		"of the cluster's release, which kubeadm does not install.", prose.And(each(peers, k.name)), what, tools),
		"mkdir -p "+stoppedManifests, "mv "+manifests+files+" "+stoppedManifests, "crictl ps --name '^etcd$'")
}

func (k kubeadm) moveDataAside() string {
	return "mv " + word(k.dataDir+"/member") + " " + word(k.aside(k.dataDir+"/member"))
}

func (k kubeadm) join(peer recovery.Peer, running []recovery.Peer) {
	k.addMember(fmt.Sprintf("On %s, move the data aside.", k.name(peer)), peer, k.moveDataAside())
	k.addStart(fmt.Sprintf("On %s, set these flags in %setcd.yaml.", k.name(peer), stoppedManifests),
		k.joinFlags(peer, running)...)
	k.start([]recovery.Peer{peer}, "it")
}

func (k kubeadm) start(peers []recovery.Peer, what string) {
	k.add(fmt.Sprintf("On %s, start %s, and wait until etcd is ready.", prose.And(each(peers, k.name)), what),
		"mv "+stoppedManifests+"*.yaml "+manifests)
}

func (k kubeadm) restore() {
	k.stop(k.all(), controlPlane, "the control plane", "etcdutl and etcdctl")
	restored := fmt.Sprintf("%s/restored-%d", k.dataDir, k.Served)
	for _, peer := range k.Stay {
		k.add(prose.Sentences(fmt.Sprintf("Copy %s to %s as %s, and restore it there.", k.file, k.name(peer), copiedFile),
			k.bumpText()),
			k.restoreCommand(peer, copiedFile, "--data-dir "+word(restored)),
			k.moveDataAside(), "mv -T "+word(restored+"/member")+" "+word(k.dataDir+"/member"))
	}
	k.start(k.Stay, "the control plane")
	k.removeAndJoin(k.join)
	k.add("On every node, restart the kubelet: it may have cached what is now gone.", "systemctl restart kubelet")
}
