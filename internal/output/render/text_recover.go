package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/output/procedure"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

// Recovery prints the plan.
func (p *Text) Recovery(r *report.Recovery) {
	if r.BothSidesWrote {
		p.headline("PLAN", r.Summary+" BOTH SIDES TOOK WRITES.")
	} else {
		p.headline("PLAN", r.Summary)
	}
	p.causes(r)
	// The losses are counted between the members' newest states, which going back does not keep.
	if len(r.Choices) > 1 && !r.GoesBack {
		for _, choice := range r.Choices {
			p.choice(choice, r.NeedsChoice)
		}
	}
	if r.Quorum != nil && !r.GoesBack || r.Snapshot != nil || len(r.Steps) > 0 {
		p.blank()
	}
	if r.Quorum != nil && !r.GoesBack {
		p.row("Quorum", fmt.Sprintf("Not shown wrong: %d of %s. That is %s",
			r.Quorum.Good, prose.Count(r.Quorum.Voters, "voter"), quorumVerdict(r)))
	}
	if r.Snapshot != nil {
		p.snapshot(r.Snapshot)
	}
	if b := r.Bump; b != nil {
		served := fmt.Sprintf("these members served %d at most", b.Served)
		if b.IsServedUnknown {
			served = "no db shows the highest that these members served, so check that clients saw nothing higher"
		}
		p.row("Bump", fmt.Sprintf("From revision %d to %d; %s. All history before it is compacted, so watchers list "+
			"everything anew.", b.From, b.To, served))
	}
	if slices.ContainsFunc(r.Steps, func(step procedure.Step) bool { return len(step.Commands) > 0 }) {
		p.row("Distribution", r.Distribution.Reason)
	}
	p.steps(r.Steps)
	p.blank()
	p.row("Notes", r.Notes...)
	p.line("Nothing was run, and no input file was changed.")
}

func (p *Text) steps(steps []procedure.Step) {
	if len(steps) > 0 {
		p.blank()
	}
	for i, step := range steps {
		p.hang(fmt.Sprintf("%d. ", i+1), step.Text)
		for _, command := range slices.Concat(step.Commands, step.EtcdFlags) {
			p.command(command)
		}
	}
}

// causes prints what several members have in common only once.
func (p *Text) causes(r *report.Recovery) {
	if len(r.Causes) > 0 {
		p.blank()
	}
	said := map[string]bool{}
	for _, cause := range r.Causes {
		for _, row := range [][2]string{
			{"Why", cause.Message}, {"  Inferred", cause.Inferred}, {"  Known bug", bugText(cause.KnownBug)},
		} {
			if !said[row[1]] {
				p.row(row[0], row[1])
			}
			said[row[1]] = true
		}
	}
	var starts []report.Member
	for _, start := range r.Starts {
		if said[bugText(start.Startup.KnownBug)] {
			start.Startup.KnownBug = nil
		}
		starts = append(starts, report.Member{Name: start.Member, Startup: &start.Startup})
	}
	p.startups(starts)
}

func quorumVerdict(r *report.Recovery) string {
	switch q := r.Quorum; {
	case q.Holds && r.Snapshot != nil:
		return "a quorum. This plan restores only because a snapshot was asked for: see also the plan without --output."
	case q.Holds:
		return "a quorum, so no restore is needed."
	case q.MayHold:
		return "no quorum, but the voters that were not examined could make one."
	}
	return "no quorum, so the cluster has to be restored."
}

func (p *Text) choice(c report.Choice, needsChoice bool) {
	p.blank()
	current := slices.DeleteFunc(slices.Clone(c.Members), func(name string) bool { return slices.Contains(c.Older, name) })
	who := cmp.Or(prose.Or(current), prose.Or(c.Members))
	if who == "" {
		who = "the log"
	}
	p.hang("", fmt.Sprintf("If you keep %s (%s, revision %d):", who, c.Standing, c.Revision))
	lost := prose.Count(c.LostWrites, "committed write") + " that succeeded only on the other side " +
		prose.Pick(c.LostWrites, "is", "are") + " lost."
	switch {
	case c.LostAtLeast && c.LostWrites == 0:
		lost = "Cannot tell what is lost: the evidence does not show which writes differ."
	case c.LostAtLeast:
		lost = "At least " + lost
	case c.LostWrites == 0:
		lost = "No committed write is lost."
	}
	if c.UndecidedWrites > 0 {
		lost += fmt.Sprintf(" Undecided, and neither counted nor exported: %s.",
			prose.Count(c.UndecidedWrites, "write"))
	}
	if c.StillCurrent > 0 {
		var keys []string
		for _, key := range c.CurrentKeys {
			keys = append(keys, key.Text())
		}
		lost += fmt.Sprintf(" Still current there: %s (%s).",
			prose.Count(c.StillCurrent, "key"), prose.Some(keys, c.StillCurrent))
	}
	p.hang("  ", lost)
	for _, text := range impactTexts(c.Impact) {
		p.hang("    ", text)
	}
	if len(c.Locks) > 0 && (c.IsKept || needsChoice) {
		var locks []string
		for _, lock := range c.Locks {
			locks = append(locks, lock.Text())
		}
		p.hang("  ", "Two owners may have held: "+strings.Join(locks, ", "))
	}
	if len(c.Lost) > 0 && c.IsKept {
		rows := [][]string{{"entry", "revision", "via", "write"}}
		for _, write := range c.Lost {
			rows = append(rows,
				[]string{shown(write.RaftIndex), fmt.Sprint(write.Revision), shown(write.ReceivedBy), write.Request})
		}
		p.table("    ", rows)
		p.more(c.LostWrites, len(c.Lost))
		p.line("  --export-lost FILE saves them, with their values, for review.")
		if c.MayRevert > 0 {
			p.hang("  ", fmt.Sprintf("Writing them again could undo writes of the kept side: see may_revert in that file, "+
				"which is set on %d of them.", c.MayRevert))
		}
	}
}

func (p *Text) snapshot(s *report.Snapshot) {
	at := fmt.Sprintf("revision %d", s.Revision)
	if s.RaftIndex != nil {
		at += fmt.Sprintf(", entry %d", *s.RaftIndex)
	}
	p.row("Snapshot", fmt.Sprintf("Wrote %s and read it back: %s, %s, %s, %s.",
		s.File, at, prose.Count(s.LiveKeys, "key"),
		prose.Count(s.Leases, "lease"), prose.Count(s.Users, "user")))
	p.row("Made from", s.MadeFrom+".")
	if s.RevisionDrop > 0 {
		p.row("Revision drop", fmt.Sprintf("It is %s below the highest that a member served.",
			prose.Count(s.RevisionDrop, "revision")))
	}
	if s.Uncommitted > 0 {
		text := prose.Count(s.Uncommitted, "logged entry") + " not known to be committed."
		if keys := s.UncommittedKeys; len(keys) > 0 {
			text += " A client may have been told of writes to " + prose.Some(keys, len(keys)) +
				". The other members' logs would settle it."
		}
		p.row("Left out", text)
	}
	if s.IsUnvouched {
		p.row("Not checked", "These files show damage, and a db has no checksum over its values. Those that no log "+
			"holds may have changed unseen; a peer or a backup would show it.")
	}
	if s.V2LeftOut != nil && !slices.Contains(s.Losses, *s.V2LeftOut) {
		p.row("Left out", *s.V2LeftOut+".")
	}
	if s.EndsWithDB {
		p.row("No log", "etcd saves its db about every 100 ms. Writes after the last save, if any, went with the log.")
	}
	for _, loss := range s.Losses {
		p.row("NOT EXACT", loss+".")
	}
	if s.DoubtfulCount > 0 {
		p.row("Doubtful", fmt.Sprintf("%s may be outdated, or have been deleted: %s. After the restore, check or "+
			"re-create them, and apply your manifests again for what is missing.",
			prose.Count(s.DoubtfulCount, "key"), prose.Some(s.DoubtfulKeys, s.DoubtfulCount)))
	}
}

// command breaks a long command before its flags, so that it can still be pasted.
func (p *Text) command(command string) {
	line, isQuoted := "     ", false
	for i, part := range strings.Split(command, " --") {
		switch {
		case i == 0:
			line += part
		case width(line)+width(part)+5 > pageWidth && !isQuoted:
			p.line(line + ` \`)
			line = "       --" + part
		default:
			line += " --" + part
		}
		// A quote within a quoted word is written '\'', which leaves the word open.
		isQuoted = isQuoted != (strings.Count(strings.ReplaceAll(part, `'\''`, ""), "'")%2 == 1)
	}
	p.line(line)
}
