package procedure

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery/distribution"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// Step is one thing to do. The tool never runs its commands.
type Step struct {
	Text     string   `json:"text"`
	Commands []string `json:"commands"`
	// EtcdFlags are the flags that must differ from the usual ones when this step starts etcd.
	EtcdFlags []string `json:"etcd_flags,omitempty"`
}

// Options are what the steps need besides the course.
type Options struct {
	Policy *redact.Policy
	// File is the snapshot that was written, as the user named it.
	File string
	// Shortfalls are the ways in which the state to restore is not exact.
	Shortfalls []string
	// Fixes are the releases that fix the known bugs which the faults fit.
	Fixes []string
	// Starts has the remedies for members that will not start.
	Starts map[*incident.Member]diagnose.Startup
}

// procedure is one distribution's way to do each action.
type procedure interface {
	replace()
	restore()
	// disarm clears the alarms, and frees space first if that is called for.
	disarm()
	// check ends the procedure.
	check()
}

// copiedFile is where a distribution's steps have the snapshot put, so that commands can name it in full.
const copiedFile = "/root/recovered.db"

// writer collects the steps.
type writer struct {
	*recovery.Course
	policy *redact.Policy
	// file is the snapshot to restore, as it may be shown, and hasBump whether it holds the bump.
	file         string
	hasBump      bool
	steps        []Step
	placeholders []string
}

// Steps words a course. The result is never nil.
func Steps(course *recovery.Course, options Options) []Step {
	w := &writer{Course: course, policy: options.Policy, steps: []Step{}}
	p := w.procedure()
	w.askForEvidence()
	if course.Action != recovery.Restore {
		w.mend(options.Starts)
	}
	switch course.Action {
	case recovery.Choose, recovery.Leave, recovery.Mend:
		return w.steps
	case recovery.Disarm:
		p.disarm()
	case recovery.Replace:
		w.keepOriginals()
		p.replace()
	case recovery.Restore:
		if w.keepOriginals(); !w.obtainSnapshot(options) {
			return w.steps
		}
		p.restore()
	}
	p.check()
	if len(options.Fixes) > 0 {
		w.add("Upgrade etcd if it lacks the fix in " + prose.And(options.Fixes) + ", or this can happen again.")
	}
	if len(w.placeholders) > 0 {
		w.steps = slices.Insert(w.steps, 0, Step{Commands: []string{}, Text: "Fill in " + prose.And(w.placeholders) +
			" in the steps below, from the cluster's configuration or member list: the membership in these files lacks " +
			prose.Pick(len(w.placeholders), "it.", "them.")})
	}
	return w.steps
}

func (w *writer) procedure() procedure {
	switch w.Distribution.Name {
	case distribution.Kubeadm:
		return newKubeadm(w)
	case distribution.K3s:
		return newK3s(w)
	case distribution.RKE2:
		return newRKE2(w)
	case distribution.OpenShift:
		return openShift{w}
	case distribution.Talos:
		return talos{w}
	case distribution.Bitnami:
		return bitnami{w}
	default:
		return plain{writer: w}
	}
}

func (w *writer) add(text string, commands ...string) {
	w.steps = append(w.steps, Step{Text: text, Commands: append([]string{}, commands...)})
}

func (w *writer) addStart(text string, flags ...string) {
	w.steps = append(w.steps, Step{Text: text, Commands: []string{}, EtcdFlags: flags})
}

// askForEvidence comes first, where the rest could turn out to be needless or not enough.
func (w *writer) askForEvidence() {
	if len(w.Live) > 0 {
		w.add(fmt.Sprintf("To learn whether anything is wrong with %s, copy the files again while that member is "+
			"stopped, or save a snapshot of it, and run this again.", prose.And(crosscheck.Names(w.Live))))
	}
	switch quorum := w.Quorum(); {
	case w.MayBeNeedless():
		w.add("Run this again with the other members too. Go on only if they are lost or wrong.")
	case w.Action != recovery.Restore && quorum != nil && !quorum.Holds && len(w.Live) == 0:
		w.add("Run this again with the other members too. If they are lost for good, add --output FILE " +
			"for a snapshot and the steps to restore it.")
	}
}

// mend gets the good members running, which every later step needs.
func (w *writer) mend(starts map[*incident.Member]diagnose.Startup) {
	for _, m := range w.Stuck {
		w.add(fmt.Sprintf("If %s does not start: %s", m.Name, starts[m].Remedy))
	}
}

func (w *writer) keepOriginals() {
	text := "Keep these copies, and whatever is moved aside below, until the cluster is verified."
	damaged := slices.DeleteFunc(slices.Clone(w.Bad), func(m *incident.Member) bool {
		return !m.HasLogDamage() && (m.DB == nil || len(m.DB.Damage) == 0)
	})
	if w.Action == recovery.Restore && len(damaged) > 0 {
		text += " Do not start etcd on the files of " + prose.And(crosscheck.Names(damaged)) +
			" again: it can overwrite what is left."
	}
	w.add(text)
}

// obtainSnapshot leads to a file that can be restored safely, and reports whether there can be one.
func (w *writer) obtainSnapshot(options Options) bool {
	if w.Refusal != nil {
		w.add(fmt.Sprintf("No snapshot can be made from these files: %v. Restore the newest backup that verify "+
			"accepts: run this again with it.", w.Refusal))
		return false
	}
	canBumpLater := !w.Distribution.Name.RestoresByItself() && !w.Release.Has(release.NoRevisionBump)
	w.file, w.hasBump = w.policy.Name(redact.Path, options.File), w.Bump
	switch {
	case !w.Snapshot && len(options.Shortfalls) > 0:
		w.file, w.hasBump = "recovered.db", true
		w.add(fmt.Sprintf("A snapshot of these files would not be exact: %s. If you have another backup, even an "+
			"older one, or another member, run this again with it. Failing that, run this command again with "+
			"--output %s --bump --allow-loss.", strings.Join(options.Shortfalls, "; "), w.file))
	case !w.Snapshot:
		w.file, w.hasBump = "recovered.db", true
		w.add(fmt.Sprintf("Write a snapshot, which will be exact up to revision %d: run this command again with "+
			"--output %s --bump.", w.State.Keys.Head, w.file))
	case !w.Bump && !canBumpLater:
		unbumped := w.file
		w.file, w.hasBump = "bumped-"+filepath.Base(w.file), true
		w.add(fmt.Sprintf("Do not restore %s. It has no revision bump, and %s, so watchers would keep stale caches. "+
			"Write it anew: run this command again with --output %s --bump.", unbumped, w.whyNoBump(), word(w.file)))
	}
	return true
}

func (w *writer) whyNoBump() string {
	switch name := w.Distribution.Name; {
	case name == distribution.OpenShift:
		return "older releases of OpenShift add none"
	case name.RestoresByItself():
		return Title(name) + " adds none"
	}
	return "etcd " + w.Release.String() + " cannot add one"
}

// Title is a distribution's name in a sentence.
func Title(name distribution.Name) string {
	titles := map[distribution.Name]string{
		distribution.Etcd: "plain etcd", distribution.OpenShift: "OpenShift", distribution.Talos: "Talos",
		distribution.Bitnami: "the Bitnami chart",
	}
	return cmp.Or(titles[name], string(name))
}

func (w *writer) restartClients() {
	w.add("Restart every client that watches etcd, such as kube-apiserver: it may have cached what is now gone.")
}

// disarmIfRaised is for a procedure that goes through the API server, which an alarm puts out of action.
func (w *writer) disarmIfRaised(p procedure) {
	if w.IsCorrupt || w.IsFull {
		p.disarm()
	}
}

// alarmText opens the step that disarms.
func (w *writer) alarmText() string {
	if w.IsFull {
		return "The NOSPACE alarm refuses writes. Free space, and disarm it. If it comes back, the live keys fill the " +
			"quota: delete some, or raise --quota-backend-bytes."
	}
	if w.Action == recovery.Disarm {
		return "The CORRUPT alarm refuses reads and writes. Once every member has been examined, and none is found " +
			"wrong, disarm it."
	}
	return "Disarm the CORRUPT alarm. It outlives the member that caused it, and refuses reads and writes."
}

// client returns the etcdctl that talks to some members.
type client func(peers ...recovery.Peer) program

// onEach returns the commands that ask something of every voter among peers.
func (w *writer) onEach(etcdctl client, peers []recovery.Peer, arguments string) []string {
	if !w.HasAuth {
		return []string{etcdctl(peers...).run(arguments)}
	}
	// A member can refuse a token that another has only just handed out.
	return each(voters(peers), func(peer recovery.Peer) string { return etcdctl(peer).run(arguments) })
}

// alarmCommands clear the alarms, while peers are running.
func (w *writer) alarmCommands(client client, peers []recovery.Peer) (commands []string) {
	etcdctl := client(w.contact())
	if w.IsFull && w.CompactTo > 0 {
		commands = append(commands, etcdctl.run(fmt.Sprintf("compaction %d --physical --command-timeout 10m", w.CompactTo)))
	}
	if w.IsFull {
		commands = append(commands, w.onEach(client, peers, "defrag --command-timeout 10m")...)
	}
	return append(commands, etcdctl.run("alarm disarm"))
}

// compactionText warns of what alarmCommands gives up.
func (w *writer) compactionText() string {
	if w.IsFull && w.CompactTo > 0 {
		return "The compaction gives up all earlier revisions."
	}
	return ""
}

// aside is a name for what is moved out of the way, which an earlier recovery has not taken.
func (w *writer) aside(path string) string { return fmt.Sprintf("%s.before-%d", path, w.Served) }

// good returns the voters that stay and were examined, or failing that all that stay.
func (w *writer) good() []recovery.Peer {
	examined := slices.DeleteFunc(voters(w.Stay), func(peer recovery.Peer) bool { return peer.Given == nil })
	if w.Action == recovery.Restore || len(examined) == 0 {
		return w.Stay
	}
	return examined
}

// contact is the member that is asked to change the cluster.
func (w *writer) contact() recovery.Peer { return w.good()[0] }

// all returns the members that the cluster has in the end.
func (w *writer) all() []recovery.Peer { return slices.Concat(w.Stay, w.Join) }

func voters(peers []recovery.Peer) []recovery.Peer {
	return slices.DeleteFunc(slices.Clone(peers), func(peer recovery.Peer) bool { return peer.IsLearner })
}

// removals are the commands that take the bad members out.
func (w *writer) removals(tool program, verb string) (commands []string) {
	for _, peer := range w.Join {
		if peer.IsListed && peer.ID == 0 {
			commands = append(commands, tool.run(verb+" "+w.placeholder("ID")))
		} else if peer.IsListed {
			commands = append(commands, tool.run(verb+" "+prose.ID(peer.ID)))
		}
	}
	return commands
}

// removalText opens the step with the removals.
func (w *writer) removalText() string {
	listed := slices.DeleteFunc(slices.Clone(w.Join), func(peer recovery.Peer) bool { return !peer.IsListed })
	return "Remove " + w.labels(listed) + " from the cluster."
}
