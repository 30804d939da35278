package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/bolt"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// Step is one thing to do. The tool never runs its commands.
type Step struct {
	Text     string   `json:"text"`
	Commands []string `json:"commands"`
}

func step(text string, commands ...string) Step { return Step{text, append([]string{}, commands...)} }

var shellSafe = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWord quotes text from the evidence, which a tired person will paste into a shell.
func shellWord(text string) string {
	if shellSafe.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// etcdctl is how a line's etcdctl is called for the v3 API.
func etcdctl(line release.Line) string {
	if line.Has(release.EtcdctlDefaultsToV2) {
		return "ETCDCTL_API=3 etcdctl"
	}
	return "etcdctl"
}

func (v *view) steps(plan *recovery.Plan, r *Recovery) []Step {
	replace := r.Quorum != nil && r.Quorum.Holds && r.Snapshot == nil
	if replace && len(plan.Bad) == 0 {
		return []Step{}
	}
	line := plan.Base.Release()
	etcdctl := etcdctl(line)
	steps := []Step{
		step("Keep these copies, and leave every original data dir on its disk until the cluster is verified."),
	}
	if replace {
		steps = append(steps, v.replaceSteps(plan, etcdctl)...)
	} else {
		steps = append(steps, v.restoreSteps(plan, r, etcdctl)...)
	}
	check := etcdctl + " endpoint hashkv --cluster"
	if line.Has(release.NoHashKV) {
		check = etcdctl + " endpoint status"
	}
	return append(steps,
		step("Restart every client that watches etcd, such as kube-apiserver: it may have cached what is now gone."),
		step("With writes paused, check that all members report the same.", check))
}

func (v *view) peerWords(peer bolt.Member) (name, urls string) {
	return cmp.Or(v.policy.Name(redact.Peer, peer.Name), "NAME"),
		cmp.Or(strings.Join(v.policy.Names(redact.URL, peer.PeerURLs), ","), "PEER_URL")
}

func (v *view) replaceSteps(plan *recovery.Plan, etcdctl string) []Step {
	steps := []Step{step(fmt.Sprintf("Stop %s first, so that nothing reads or copies the bad data. Have %s running.",
		prose.And(crosscheck.Names(plan.Bad)), prose.And(crosscheck.Names(plan.Good))))}
	var done []uint64
	for _, m := range plan.Bad {
		peer, listed := v.peerOf(plan, m)
		isPeer := func(good *incident.Member) bool { return good.ID() == peer.ID }
		if peer.ID != 0 && (slices.Contains(done, peer.ID) || slices.ContainsFunc(plan.Good, isPeer)) {
			continue
		}
		done = append(done, peer.ID)
		var commands []string
		if listed {
			commands = append(commands, etcdctl+" member remove "+prose.ID(peer.ID))
		} else if peer.ID == 0 {
			commands = append(commands, etcdctl+" member remove ID")
		}
		name, urls := v.peerWords(peer)
		add := fmt.Sprintf("%s member add %s --peer-urls=%s", etcdctl, shellWord(name), shellWord(urls))
		if peer.IsLearner {
			add += " --learner"
		}
		steps = append(steps, step(fmt.Sprintf("Replace %s: run this against a good member, "+
			"move its data dir and WAL aside, start it with "+
			"--initial-cluster-state=existing and the settings that are printed, and wait until it has caught up.",
			m.Name), append(commands, add)...))
	}
	return steps
}

// peerOf finds a member in the kept side's roster. A member without a WAL has no ID, and is taken
// to be the one peer that no other member accounts for.
func (v *view) peerOf(plan *recovery.Plan, m *incident.Member) (peer bolt.Member, listed bool) {
	if peer, listed = plan.Base.Peer(m.ID()); listed {
		return peer, true
	}
	if m.ID() != 0 {
		peer, _ = m.Peer(m.ID())
		peer.ID = m.ID()
		return peer, false
	}
	unclaimed := slices.DeleteFunc(slices.Clone(plan.Base.Roster), func(peer bolt.Member) bool {
		return v.WithID(peer.ID) != nil
	})
	if len(unclaimed) == 1 && len(plan.Good)+len(plan.Bad) == len(plan.Base.Roster) {
		return unclaimed[0], true
	}
	return bolt.Member{}, false
}

func (v *view) restoreSteps(plan *recovery.Plan, r *Recovery, etcdctl string) []Step {
	// etcd's own advice for Kubernetes; it exceeds any revision that a client can have seen.
	const bump = 1_000_000_000
	var steps []Step
	file, drop := "recovered.db", int64(0)
	if r.Snapshot != nil {
		file, drop = r.Snapshot.File, r.Snapshot.RevisionDrop
	} else {
		if r.Quorum != nil && r.Quorum.MayHold {
			steps = append(steps, step(
				"Run this again with the other members too. Go on only if they are lost or wrong."))
		}
		steps = append(steps, step("Write a snapshot: run this command again with --output "+file+"."))
	}
	line := plan.Base.Release()
	tool, bumpFlags := "etcdutl", fmt.Sprintf(" --bump-revision %d --mark-compacted", bump+drop)
	text := "Stop all members. On each host, restore the same file into a new data dir, and start etcd on that."
	if line.Has(release.NoEtcdutl) {
		tool = etcdctl
	}
	if line.Has(release.NoRevisionBump) {
		bumpFlags, text = "", text+" This release cannot bump the revision, so clients may see it go back."
	} else {
		text += " The bump makes watchers, and so Kubernetes, list everything anew; it needs 3.4.27, 3.5.10 or later."
	}
	voters := plan.Base.Voters()
	if len(voters) == 0 {
		voters = []bolt.Member{{}}
	}
	var cluster, commands []string
	for _, voter := range voters {
		name, urls := v.peerWords(voter)
		for url := range strings.SplitSeq(urls, ",") {
			cluster = append(cluster, name+"="+url)
		}
	}
	for _, voter := range voters {
		name, urls := v.peerWords(voter)
		commands = append(commands, fmt.Sprintf("%s snapshot restore %s --name %s --data-dir %s "+
			"--initial-advertise-peer-urls %s --initial-cluster %s --initial-cluster-token recovered-%d%s",
			tool, shellWord(file), shellWord(name), shellWord(name+".restored"),
			shellWord(urls), shellWord(strings.Join(cluster, ",")), v.highestRevision(), bumpFlags))
	}
	return append(steps, step(text, commands...))
}
