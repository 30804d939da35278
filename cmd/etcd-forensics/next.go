package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/output/procedure"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// again words another command on the same evidence, with the flags that say how to read it.
func (s *invocation) again(name string, arguments ...string) string {
	words := []string{"etcd-forensics", name}
	cannotRepeat := func(text string) bool {
		return text == "-" || strings.Contains(text, "/dev/fd/") || redact.Printable(text) != text
	}
	if s.policy.Anonymize || len(s.members) > 7 || slices.ContainsFunc(s.members, cannotRepeat) {
		return strings.Join(slices.Concat(words, []string{"MEMBER..."}, arguments), " ")
	}
	for _, member := range s.members {
		if strings.HasPrefix(member, "-") {
			member = "./" + member
		}
		words = append(words, procedure.Quote(member))
	}
	for _, flag := range []string{"logs", "encryption-config"} {
		for _, path := range s.flags.StringSlice(flag) {
			words = append(words, "--"+flag, procedure.Quote(path))
		}
	}
	reading := s.given("timezone", "token-file", "key-file", "tmp-dir", "max-db-size", "max-wal-size", "max-entry-size", "max-unpack-size")
	return strings.Join(slices.Concat(words, reading, arguments), " ")
}

// given words those of some flags that are set.
func (s *invocation) given(flags ...string) (words []string) {
	for _, flag := range flags {
		if s.flags.IsSet(flag) {
			words = append(words, "--"+flag, procedure.Quote(s.flags.String(flag)))
		}
	}
	return words
}

// afterVerdict returns the command that follows compare or verify, or "" if there is nothing to pursue.
func (s *invocation) afterVerdict(in *incident.Incident, v *report.Verification) string {
	isBad := v.Verdict == diagnose.Diverged || v.Verdict == diagnose.Damaged
	failsToStart := func(m report.Member) bool { return m.Startup != nil && m.Startup.Outcome == diagnose.Fails }
	switch {
	case len(in.Problems) > 0:
		return "" // the evidence comes first
	case len(in.Members) > 1 && len(in.Where((*incident.Member).IsBackup)) == len(in.Members):
		return s.again("backups")
	case isBad && in.Depth == incident.Alone && len(in.Members) > 1:
		return s.again("compare")
	case isBad && !slices.ContainsFunc(in.Members, func(m *incident.Member) bool { return m.Files.Digest != nil }):
		return s.again("recover")
	case isBad:
		return s.again("diff")
	case isOutOfSpace(in):
		return s.again("usage")
	case in.Depth != incident.Alone && slices.ContainsFunc(v.Members, failsToStart):
		return s.again("verify")
	}
	return ""
}

func isOutOfSpace(in *incident.Incident) bool {
	return slices.ContainsFunc(in.Members, func(m *incident.Member) bool { return m.HasValues() && m.DB.IsOutOfSpace() })
}

func (s *invocation) afterInspect(in *incident.Incident) string {
	if isOutOfSpace(in) {
		return s.again("usage")
	}
	return s.again("compare")
}

// afterDiff follows the first key that differs.
func (s *invocation) afterDiff(diff *report.Diff) string {
	if len(diff.Keys.Differences) == 0 || s.policy.Anonymize {
		return ""
	}
	return s.again("timeline", "--key", procedure.Quote(diff.Keys.Differences[0].Text()))
}

func (s *invocation) afterTimeline(in *incident.Incident) string {
	if in.First == nil || in.First.Index == 0 {
		return ""
	}
	return s.again("wal", "--around", fmt.Sprint(in.First.Index))
}

func (s *invocation) afterUndelete(u *report.Undeletion, isFiltered bool) string {
	isHidden := func(n report.ObjectNote) bool { return n.Code == string(kube.Hidden) }
	isSealed := func(n report.ObjectNote) bool { return strings.HasPrefix(n.Reason, "ENCRYPTED") }
	if m := u.Manifests; m != nil && !s.policy.Anonymize {
		again := append(s.given("namespace", "prefix", "key", "since", "until"), "--manifests", "with-secrets.yaml", "--show-secrets")
		if slices.ContainsFunc(m.LeftOut, isSealed) && s.policy.Keyring == nil {
			return s.again("undelete", append(again, "--encryption-config", "FILE")...)
		} else if !s.policy.ShowSecrets && (slices.ContainsFunc(m.LeftOut, isHidden) || slices.ContainsFunc(m.LeftOut, isSealed)) {
			return s.again("undelete", again...)
		}
	}
	if u.Manifests != nil && u.Manifests.Count > 0 {
		return "kubectl create -f " + procedure.Quote(u.Manifests.File) + "  # after reading the file"
	} else if u.Export != nil || u.Manifests != nil || u.Total == 0 || s.policy.Anonymize {
		return ""
	}
	first, filter := u.Groups[0], s.given("namespace", "prefix", "key", "since", "until")
	switch {
	case isFiltered:
	case first.Namespace != nil:
		filter = []string{"--namespace", procedure.Quote(*first.Namespace)}
	case first.Prefix != nil:
		filter = []string{"--prefix", procedure.Quote(*first.Prefix)}
	default:
		return s.again("undelete", "--prefix", "''")
	}
	if len(first.Objects) > 0 {
		return s.again("undelete", append(filter, "--manifests", "deleted.yaml")...)
	}
	return s.again("undelete", append(filter, "--export", "deleted.jsonl")...)
}

func (s *invocation) afterBackups(doc *report.Backups) string {
	if len(doc.Restore) != 1 || doc.Restore[0].Backup == nil {
		return ""
	}
	chosen := doc.Backups[slices.IndexFunc(doc.Backups, func(b report.Backup) bool { return b.Name == *doc.Restore[0].Backup })]
	if _, err := os.Stat(chosen.File); err != nil || s.policy.Anonymize {
		return "" // it lies in an archive, and no argument names it
	}
	return "etcd-forensics recover " + procedure.Quote(chosen.File) + " --output restore.db"
}
