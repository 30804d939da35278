package procedure

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// talos has no shell, so data cannot be moved aside, only wiped. A node without data joins by itself:
// see addMember in its services/etcd.go.
type talos struct{ *writer }

const wipeWarning = "The wipe also destroys images, logs and local volumes under /var."

var urlHost = regexp.MustCompile(`^https?://(?:\[([^\]]+)\]|([^:/]+))`)

func (t talos) address(peer recovery.Peer) string {
	if len(peer.PeerURLs) > 0 {
		if host := urlHost.FindStringSubmatch(peer.PeerURLs[0]); host != nil {
			return t.policy.Name(redact.URL, host[1]+host[2])
		}
	}
	return t.placeholder("NODE_IP")
}

func (t talos) talosctl(peers ...recovery.Peer) string {
	return "talosctl --nodes " + word(strings.Join(each(peers, t.address), ","))
}

// wipe copies the data first, since the user may have given only some of it.
func (t talos) wipe(peer recovery.Peer) []string {
	return []string{
		t.talosctl(peer) + " cp /var/lib/etcd " + path(t.aside(t.name(peer))),
		t.talosctl(peer) + " reset --graceful=false --reboot --system-labels-to-wipe=EPHEMERAL",
	}
}

func (t talos) replace() {
	if removals := t.removals(program{command: t.talosctl(t.contact())}, "etcd remove-member"); len(removals) > 0 {
		t.add(t.removalText(), removals...)
	}
	t.disarmIfRaised(t)
	for _, peer := range t.Join {
		t.add(fmt.Sprintf("Copy the data of %s, wipe the node, and wait until it has joined again. %s",
			t.label(peer), wipeWarning), t.wipe(peer)...)
	}
}

func (t talos) restore() {
	var commands []string
	for _, peer := range t.all() {
		commands = append(commands, t.wipe(peer)...)
	}
	t.add("Copy the data of every control-plane node, and wipe it. "+wipeWarning+
		" A node whose machine type is init must first be changed to controlplane.", commands...)
	t.add("Wait until etcd is Preparing on all of them.", t.talosctl(t.all()...)+" service etcd")
	t.add("Restore on one node only. Any others then join it.",
		t.talosctl(t.Stay[0])+" bootstrap --recover-from="+path(t.file))
}

func (t talos) disarm() {
	var commands []string
	if t.IsFull {
		commands = each(t.good(), func(peer recovery.Peer) string { return t.talosctl(peer) + " etcd defrag" })
	}
	t.add(t.alarmText(), append(commands, t.talosctl(t.contact())+" etcd alarm disarm")...)
}

func (t talos) check() {
	t.add(fmt.Sprintf("Check that etcd has %s, and that none reports an error.", prose.Count(len(t.all()), "member")),
		t.talosctl(t.all()...)+" etcd status")
}
