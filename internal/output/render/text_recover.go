package render

import (
	"fmt"
	"strings"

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
	for _, choice := range r.Choices {
		if len(r.Choices) > 1 {
			p.choice(choice, r.NeedsChoice)
		}
	}
	if r.Quorum != nil || r.Snapshot != nil {
		p.blank()
	}
	if q := r.Quorum; q != nil {
		verdict := "no quorum, so the cluster has to be restored."
		if q.Holds {
			verdict = "a quorum, so no restore is needed."
		} else if q.MayHold {
			verdict = "no quorum, but the voters that were not examined could make one."
		}
		p.row("Quorum", fmt.Sprintf("Not shown wrong: %d of %s. That is %s",
			q.Good, prose.Count(q.Voters, "voter"), verdict))
	}
	if r.Snapshot != nil {
		p.snapshot(r.Snapshot)
	}
	for i, step := range r.Steps {
		if i == 0 {
			p.blank()
		}
		p.hang(fmt.Sprintf("%d. ", i+1), step.Text)
		for _, command := range step.Commands {
			p.command(command)
		}
	}
	p.blank()
	p.line("Nothing was run, and no input file was changed.")
}

func (p *Text) choice(c report.Choice, needsChoice bool) {
	p.blank()
	who := prose.Or(c.Members)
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
			p.hang("  ", fmt.Sprintf("Writing them again could undo writes of the kept side: see may_revert, "+
				"which is set on %d of them.", c.MayRevert))
		}
	}
}

func (p *Text) snapshot(s *report.Snapshot) {
	p.row("Snapshot", fmt.Sprintf("Wrote %s and read it back: revision %d, entry %d, %s, %s, %s.",
		s.File, s.Revision, s.RaftIndex, prose.Count(s.LiveKeys, "key"),
		prose.Count(s.Leases, "lease"), prose.Count(s.Users, "user")))
	p.row("Made from", s.MadeFrom+".")
	if s.RevisionDrop > 0 {
		p.row("Revision drop", fmt.Sprintf("It is %s below the highest that a member served.",
			prose.Count(s.RevisionDrop, "revision")))
	}
	if s.Uncommitted > 0 {
		p.row("Left out", prose.Count(s.Uncommitted, "logged entry")+" not known to be committed.")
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
	line := "     "
	for i, part := range strings.Split(command, " --") {
		switch {
		case i == 0:
			line += part
		case width(line)+width(part)+5 > pageWidth && strings.Count(line, "'")%2 == 0:
			p.line(line + ` \`)
			line = "       --" + part
		default:
			line += " --" + part
		}
	}
	p.line(line)
}
