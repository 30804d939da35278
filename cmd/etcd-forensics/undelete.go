package main

import (
	"errors"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/output/outfile"
	"github.com/etcd-forensics/etcd-forensics/internal/output/render"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/undelete"
)

func undeleteCommand() *command {
	return &command{
		name: "undelete", summary: "what was deleted, when and by whom, and can I have it back?", arguments: "MEMBER...",
		about: `Lists the keys that were deleted and are not live, grouped so that a mass deletion stands out.
With a filter it says where each one's last value is: in a db, the log, a backup or a free
page. Give every member and backup that you have. It exits 3 if a key that is given does not
open a value.`,
		examples: []string{
			"undelete m1", "undelete m1 m2 m3 --namespace shop --manifests shop.yaml --show-secrets",
			"undelete m1 --prefix /apisix/routes/ --export routes.jsonl",
		},
		formats: []string{"text", "json"},
		flags: slices.Concat(
			[]cli.Flag{valued("namespace", "only the Kubernetes namespace `NAME` and what was in it")}, keyFilterFlags(), spanFlags(),
			[]cli.Flag{
				valued("manifests", "write YAML for kubectl create to `FILE`, which must not exist"),
				valued("export", "write the stored bytes, Secrets too, to `FILE`, which must not exist"),
				toggle("show-secrets", "put Secrets and decrypted values into the manifests"),
			}),
		action: runUndelete,
	}
}

func runUndelete(s *invocation) error {
	q := undelete.Query{Keys: s.filter().Keys, Namespace: s.flags.String("namespace"), Keyring: s.policy.Keyring}
	if s.flags.IsSet("namespace") && q.Namespace == "" {
		s.reject("--namespace needs a name")
	}
	if err := s.open(); err != nil {
		return err
	}
	manifestsFile, manifestsErr := s.create("manifests", outfile.Keep)
	exportFile, exportErr := s.create("export", outfile.Keep)
	if err := errors.Join(manifestsErr, exportErr); err != nil {
		return err
	}
	in, err := s.analyze(incident.Options{})
	if err != nil {
		return err
	}
	s.warnOfProblems()
	if err := s.readSpan(in); err != nil {
		return err
	}
	q.Span = s.span
	stop := s.announce("Looking for deleted keys...")
	result, err := undelete.Find(s.ctx, in, q)
	if stop(); err != nil {
		return err
	}
	if (q.Namespace != "" || manifestsFile != nil) && len(result.Deletions) == 0 && !hasObjects(in) {
		return errors.New("no key here lies under /registry/ or OpenShift's prefixes; choose with --prefix, and save with --export")
	}
	if len(result.Deletions) > 0 && !s.flags.IsSet("logs") && hasObjects(in) {
		s.notes = append(s.notes, "To see who deleted them, give the API servers' audit logs with --logs PATH, which may be an archive.")
	}
	document := report.NewUndeletion(in, result, s.reportOptions())
	if err := s.saveDeleted(in, result, document, manifestsFile, exportFile); err != nil {
		return err
	}
	isFiltered := q.Keys != nil || q.Namespace != "" || !q.Span.IsAll()
	s.next = s.afterUndelete(document, isFiltered)
	return show(s, document, func(page *render.Text, u *report.Undeletion) { page.Undeletion(u, isFiltered) })
}

func hasObjects(in *incident.Incident) bool {
	for key := range in.Table.Len() {
		if kube.Resource(in.Table.Key(keyspace.KeyID(key))) != "" {
			return true
		}
	}
	return false
}

// saveDeleted fills the files that are not nil, and puts none in place before both are whole.
func (s *invocation) saveDeleted(
	in *incident.Incident, result *undelete.Result, document *report.Undeletion, manifestsFile, exportFile *outfile.File,
) error {
	if manifestsFile != nil {
		manifests, err := result.Manifests(s.policy.ShowSecrets)
		if err != nil {
			return err
		}
		count, err := report.WriteManifests(manifestsFile, manifests)
		if err != nil {
			return err
		}
		if s.policy.Keyring != nil && slices.ContainsFunc(manifests, func(m undelete.Manifest) bool { return m.Sealed != nil }) {
			s.exitCode = exitInconclusive
		}
		written := report.NewWrittenFile(s.flags.String("manifests"), count, s.reportOptions())
		document.Manifests = report.NewManifestsFile(in, written, manifests, s.reportOptions())
	}
	if exportFile != nil {
		count, err := report.ExportDeleted(exportFile, in, result.Deletions)
		if err != nil {
			return err
		}
		if document.Export = report.NewWrittenFile(s.flags.String("export"), count, s.reportOptions()); count > 0 {
			if err := exportFile.Commit(); err != nil {
				return err
			}
		}
	}
	if manifestsFile != nil && document.Manifests.Count > 0 {
		return manifestsFile.Commit()
	}
	return nil
}
