package incident

import (
	"bytes"
	"context"
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/digest"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// KeyNeededError means that digests and full members were given without the digests' key.
type KeyNeededError struct {
	// Digest is the path of a digest that was made with another key, or "" if no key was given.
	Digest string
}

func (e *KeyNeededError) Error() string {
	if e.Digest != "" {
		return e.Digest + " was made with a different key than the one given"
	}
	return "to compare a digest with a full member, give the digest's key"
}

// digestReader reads digests so that they compare with each other, and with full members.
type digestReader struct {
	table *keyspace.KeyTable
	// secret is set if there are full members too.
	secret       *redact.Secret
	isAnonymized bool
}

func newDigestReader(
	ctx context.Context, digests []*evidence.Files, hasVolumes bool, policy *redact.Policy, table *keyspace.KeyTable,
) (*digestReader, error) {
	var common digest.Header
	for i, files := range digests {
		header, err := digest.ReadHeader(ctx, files.Digest, files.Digest.Size)
		switch first := digests[0].Path; {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", files.Path, err)
		case i == 0:
			common = header
		case header.KeyID != common.KeyID:
			return nil, fmt.Errorf("%s and %s were made with different keys, so they cannot be compared",
				first, files.Path)
		case header.Anonymized != common.Anonymized:
			return nil, fmt.Errorf("only one of %s and %s is anonymized, so they cannot be compared", first, files.Path)
		}
	}
	switch {
	case len(digests) == 0 || !hasVolumes:
		return &digestReader{table: table}, nil
	case policy.Secret == nil:
		return nil, &KeyNeededError{}
	case policy.Secret.ID() != common.KeyID:
		return nil, &KeyNeededError{Digest: digests[0].Path}
	}
	return &digestReader{table: table, secret: policy.Secret, isAnonymized: common.Anonymized}, nil
}

func (r *digestReader) readAll(ctx context.Context, digests []*evidence.Files) ([]crosscheck.Checked, error) {
	checked := make([]crosscheck.Checked, len(digests))
	return checked, parallel.For(ctx, len(digests), func(ctx context.Context, i int) (err error) {
		file := digests[i].Digest
		if checked[i], err = digest.Read(ctx, file, file.Size, r.table, r.secret); err != nil {
			return fmt.Errorf("%s: %w", digests[i].Path, err)
		}
		return nil
	})
}

// anonymize turns full members into digests. The key names of an anonymized digest cannot be
// recovered, so that is the only way to compare the two.
func (r *digestReader) anonymize(ctx context.Context, members []crosscheck.Checked) ([]crosscheck.Checked, error) {
	digests := make([]crosscheck.Checked, len(members))
	return digests, parallel.For(ctx, len(members), func(ctx context.Context, i int) (err error) {
		var stored bytes.Buffer
		policy := &redact.Policy{Secret: r.secret, Anonymize: true}
		if err := digest.Write(ctx, &stored, members[i], policy); err != nil {
			return err
		}
		digests[i], err = digest.Read(ctx, bytes.NewReader(stored.Bytes()), int64(stored.Len()), r.table, r.secret)
		return err
	})
}
