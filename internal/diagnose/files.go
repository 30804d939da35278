package diagnose

import (
	"fmt"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
	"github.com/etcd-forensics/etcd-forensics/wal"
)

const (
	rebuildStep   = "If the original is like this copy, run recover for a plan."
	mostWitnesses = 20
)

// files reports what is broken, missing or mismatched within one member.
func (d *diagnosis) files() {
	for _, m := range d.Members {
		d.filesOf(m)
	}
}

func (d *diagnosis) filesOf(m *incident.Member) {
	if m.LacksDB && m.Chain != nil {
		d.add(Finding{
			Code: DBMissing, Headline: m.Name + " has no full snapshot",
			Message: m.Name + " has Gardener's deltas, and no full snapshot that they go on from.",
			Next:    "Fetch the file Full-... from the same folder of the bucket.",
		}, m)
	} else if m.LacksDB {
		d.add(Finding{
			Code: DBMissing, Headline: m.Name + " has no db",
			Message: "The data dir of " + m.Name + " has no member/snap/db.", Next: rebuildStep,
		}, m)
	}
	if m.LacksWAL {
		d.add(Finding{
			Code: WALMissing, Headline: m.Name + " has no WAL",
			Message: "The data dir of " + m.Name + " has no WAL, so its ID is unknown too.",
			Next:    "If it ran with --wal-dir, give both paths as NAME=DATA,WAL. Otherwise replace the member.",
		}, m)
	}
	if m.DB != nil {
		d.backend(m)
	}
	if m.Log != nil {
		d.logDamage(m, WALCorrupt, wal.Corrupt)
		d.logDamage(m, WALGap, wal.Gap)
	}
	for _, file := range m.Snaps {
		if file.Snapshot == nil {
			name := d.policy.File(file.File)
			d.add(Finding{
				Code: SnapCorrupt, Headline: "a snap file of " + m.Name + " is corrupt",
				Witnesses: []Witness{{Member: m.Name, File: &name}},
				Message:   fmt.Sprintf("The snap file %s of %s is unusable: %s.", name, m.Name, file.Problem),
				Next:      "It holds no keys. Run verify to see whether etcd can start from an older one.",
			}, m)
		}
	}
	d.positions(m)
}

func (d *diagnosis) unexamined() {
	for _, problem := range d.Problems {
		path := d.policy.Name(redact.Path, problem.Path)
		f := Finding{
			Code: FileUnreadable, Headline: "some of the evidence could not be read",
			Message: fmt.Sprintf("Cannot read %s: %s.", path, problem.Cause),
		}
		if problem.IsSkipped {
			f.Code, f.Headline = FileSkipped, "a file that looks like evidence was not read"
			f.Next = "Copy it again, or move it away if it is no evidence."
		} else if problem.IsArchive {
			f.Code, f.Headline, f.Next = ArchiveIncomplete, "an archive is incomplete", "Transfer it again."
			f.Consequences = d.incompleteText()
		} else if strings.Contains(problem.Cause, "permission") {
			f.Next = "Run as the owner of the files, or work on a readable copy."
		}
		d.add(f)
	}
}

// incompleteText names the members that broken archives have cost files.
func (d *diagnosis) incompleteText() string {
	text := "Members that lie wholly after the break are not listed."
	if hit := d.Where(func(m *incident.Member) bool { return m.IsIncomplete }); len(hit) > 0 {
		text = "Some files of " + names(hit) + " were left out, which says nothing against the original. " + text
	}
	return text + " To examine what is left of the files all the same, unpack the archive yourself."
}
