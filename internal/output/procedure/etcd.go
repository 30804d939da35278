package procedure

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
)

// plain is the procedure for an etcd that its operator starts. Other procedures use its commands.
type plain struct {
	*writer
	// tls are etcdctl's flags for a distribution's certificates.
	tls string
}

func (p plain) replace() {
	p.add(fmt.Sprintf("Stop %s, so that nothing reads or copies bad data. Have %s running.%s",
		p.labels(p.Join), p.labels(p.Stay), p.tlsHint()))
	p.removeAndJoin(p.join)
	p.restartClients()
}

// removeAndJoin goes on from the point at which the bad members are stopped.
func (p plain) removeAndJoin(join func(peer recovery.Peer, running []recovery.Peer)) {
	if p.IsCorrupt && !p.IsFull {
		p.disarmOn(p.good())
	}
	if removals := p.removals(p.etcdctl(p.contact()), "member remove"); len(removals) > 0 {
		p.add(p.removalText(), removals...)
	}
	for i, peer := range p.Join {
		join(peer, slices.Concat(p.Stay, p.Join[:i]))
	}
	// A member that joins by the log grows as the others did, so space is freed last.
	if p.IsFull {
		p.disarm()
	}
}

func (p plain) join(peer recovery.Peer, running []recovery.Peer) {
	text := fmt.Sprintf("Move the data dir of %s aside, and its --wal-dir if it has one.", p.label(peer))
	if p.HasSeparateWAL {
		text = fmt.Sprintf("Move the data dir and the WAL dir of %s aside.", p.label(peer))
	}
	p.addMember(text, peer)
	p.addStart(fmt.Sprintf("Start %s with these flags changed, and wait until it has caught up.", p.label(peer)),
		p.joinFlags(peer, running)...)
}

// addMember is a step that begins with some preparation.
func (p plain) addMember(text string, peer recovery.Peer, commands ...string) {
	if slices.Contains(p.Removed, peer.Given) {
		text = p.label(peer) + " was removed from the cluster: leave it out if that was meant. " + text
	}
	flags := " --peer-urls=" + word(strings.Join(p.peerURLs(peer), ","))
	if peer.IsLearner {
		flags += " --learner"
	}
	p.add(text+` Then add it. If etcd answers "unhealthy cluster", wait five seconds and repeat.`,
		append(commands, p.etcdctl(p.contact()).runOn("member add", p.name(peer), flags))...)
}

func (p plain) joinFlags(peer recovery.Peer, running []recovery.Peer) []string {
	return []string{"--initial-cluster-state=existing", "--initial-cluster=" + p.initialCluster(append(running, peer))}
}

func (p plain) restore() {
	p.add("Stop all members." + p.tlsHint())
	var commands []string
	for _, peer := range p.Stay {
		dirs := "--data-dir " + path(p.name(peer)+".restored")
		if p.HasSeparateWAL {
			dirs += " --wal-dir " + path(p.name(peer)+".restored-wal")
		}
		commands = append(commands, p.restoreCommand(peer, path(p.file), dirs))
	}
	text := fmt.Sprintf("Copy %s to each host. There, as the user that runs etcd and in a folder that is to hold "+
		"the new data, run the command with that member's name.", p.file)
	if p.Stay[0].ID == 0 {
		text += " List every member in --initial-cluster, or each becomes a cluster of its own."
	}
	p.add(prose.Sentences(text, p.bumpText()), commands...)
	text = "Start all members, each with --data-dir set to its NAME.restored, and without any --wal-dir"
	if p.HasSeparateWAL {
		text = "Start all members, each with --data-dir set to its NAME.restored and --wal-dir to its NAME.restored-wal"
	}
	if len(p.Join) > 0 {
		text = strings.Replace(text, "all members", p.labels(p.Stay), 1)
	}
	p.add(text + ": the old WAL would be replayed over the restored db.")
	p.removeAndJoin(p.join)
	p.restartClients()
}

func (p plain) restoreCommand(peer recovery.Peer, file, dirs string) string {
	tool := "etcdutl"
	if p.Release.Has(release.NoEtcdutl) {
		tool = Etcdctl(p.Release)
	}
	command := fmt.Sprintf("%s snapshot restore %s --name %s %s --initial-advertise-peer-urls %s "+
		"--initial-cluster %s --initial-cluster-token recovered-%d", tool, file, word(p.name(peer)), dirs,
		word(strings.Join(p.peerURLs(peer), ",")), p.initialCluster(p.Stay), p.Served)
	if p.hasBump {
		return command
	}
	return fmt.Sprintf("%s --bump-revision %d --mark-compacted", command, p.BumpTo-p.State.LastRecord())
}

func (p plain) bumpText() string {
	if p.hasBump {
		return ""
	}
	text := "The bump makes watchers, and so Kubernetes, list everything anew."
	if first := release.NoRevisionBump.DroppedIn(p.Release); first != "" {
		text += " It needs " + first + " or later; for an earlier release, write the snapshot with --bump."
	}
	return text
}

func (p plain) disarm() { p.disarmOn(p.all()) }

func (p plain) disarmOn(peers []recovery.Peer) {
	text := prose.Sentences(p.alarmText(), p.compactionText())
	if p.Action == recovery.Disarm {
		text += p.tlsHint()
	}
	p.add(text, p.alarmCommands(p.etcdctl, peers)...)
}

func (p plain) check() {
	report := "endpoint hashkv"
	if p.Release.Has(release.NoHashKV) {
		report = "endpoint status"
	}
	p.add("With writes paused, check that all members are healthy and report the same.",
		append([]string{p.etcdctl(p.all()...).run("endpoint health")}, p.onEach(p.etcdctl, p.all(), report)...)...)
}

func (p plain) etcdctl(peers ...recovery.Peer) program {
	return program{Etcdctl(p.Release), " --endpoints " + p.endpoints(peers) + p.tls + p.credentials()}
}

func (p plain) tlsHint() string {
	usesTLS := func(peer recovery.Peer) bool {
		return len(peer.ClientURLs) > 0 && strings.HasPrefix(peer.ClientURLs[0], "https:")
	}
	if p.tls == "" && slices.ContainsFunc(p.Stay, usesTLS) {
		return " The cluster uses TLS: for the etcdctl commands, export ETCDCTL_CACERT, ETCDCTL_CERT and ETCDCTL_KEY."
	}
	return ""
}
