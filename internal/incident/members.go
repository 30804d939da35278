package incident

import (
	"context"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// readAll loads the members and digests, and holds each db against its own log.
func readAll(
	ctx context.Context, files []*evidence.Files, table *keyspace.KeyTable, options Options,
) ([]crosscheck.Checked, error) {
	digests := slices.DeleteFunc(slices.Clone(files), func(f *evidence.Files) bool { return f.Digest == nil })
	volumes := slices.DeleteFunc(slices.Clone(files), func(f *evidence.Files) bool { return f.Digest != nil })
	reader, err := newDigestReader(ctx, digests, len(volumes) > 0, options.Policy, table)
	if err != nil {
		return nil, err
	}
	var fromDigests, fromVolumes []crosscheck.Checked
	err = parallel.Both(ctx, func(ctx context.Context) (err error) {
		fromDigests, err = reader.readAll(ctx, digests)
		return err
	}, func(ctx context.Context) (err error) {
		if !reader.isAnonymized {
			fromVolumes, err = readVolumes(ctx, volumes, table, options)
		} else if fromVolumes, err = readVolumes(ctx, volumes, keyspace.NewKeyTable(), options); err == nil {
			fromVolumes, err = reader.anonymize(ctx, fromVolumes)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	checked := make([]crosscheck.Checked, len(files))
	for i, f := range files {
		from := &fromVolumes
		if f.Digest != nil {
			from = &fromDigests
		}
		named := *(*from)[0].Member
		named.Name, named.Files = options.Policy.Name(redact.Member, f.Name), f
		checked[i], *from = crosscheck.Checked{Member: &named, Own: (*from)[0].Own}, (*from)[1:]
	}
	for i := 0; i < len(checked) && options.Logs != nil; i++ {
		checked[i].Runs = runsOf(checked[i].Member, checked, options.Logs.Runs)
		if options.Zone == nil {
			findZones(checked[i].Member, options.Logs)
		}
	}
	return checked, nil
}
