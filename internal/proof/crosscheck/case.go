// Package crosscheck establishes the facts of an incident: it loads the members, checks each against
// its own log, and then holds them against each other. It words nothing and decides no verdict.
//
// A member is blamed only where a log proves it wrong. Agreeing with a majority proves nothing.
package crosscheck

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/digest"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// Case is the members of one command and what is known of them.
type Case struct {
	Members  []*member.Member
	Problems []evidence.Problem
	Table    *keyspace.KeyTable

	// Compare sets the rest.
	Pairs []*Pair
	First *Split // nil if no revision differs
	Blame map[*member.Member]*Blame
	// Groups holds the members that have keys, split into those that agree.
	Groups [][]*member.Member
}

// Options adjust Load.
type Options struct {
	member.Options
	Policy *redact.Policy
	// SkipCheck leaves each db unchecked against its log.
	SkipCheck bool
	// AskEtcd runs etcd's own decoder over each log, for the question whether etcd would start.
	AskEtcd bool
}

// Load reads all members side by side.
func Load(ctx context.Context, set *evidence.Set, options Options) (*Case, error) {
	c := &Case{Members: make([]*member.Member, len(set.Members)), Problems: set.Problems, Table: keyspace.NewKeyTable()}
	header, err := commonHeader(ctx, set, options.Policy)
	if err != nil {
		return nil, err
	}
	turns := member.Turns(len(set.Members))
	err = parallel.For(ctx, len(set.Members), func(ctx context.Context, i int) (err error) {
		defer turns[i].End()
		c.Members[i], err = c.load(ctx, set.Members[i], turns[i], header, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, m := range c.Members {
		m.Files, m.Name = set.Members[i], options.Policy.Name(redact.Member, set.Members[i].Name)
	}
	return c, nil
}

func (c *Case) load(ctx context.Context, files *evidence.Files, turn *member.Turn, header *digest.Header, options Options) (*member.Member, error) {
	if files.Digest != nil {
		m, err := digest.Read(ctx, files.Digest, files.Digest.Size, c.Table)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", files.Path, err)
		}
		return m, nil
	}
	table := c.Table
	if header != nil {
		table, turn = keyspace.NewKeyTable(), member.Alone()
	}
	m, err := member.Load(ctx, files, table, turn, options.Options)
	if err == nil && !options.SkipCheck {
		err = m.CheckOwnLog(ctx, turn)
	}
	if err == nil && options.AskEtcd {
		err = m.AskEtcdDecoder(ctx)
	}
	if err != nil || header == nil {
		return m, err
	}
	// Beside a digest, a full member takes part as its own digest.
	var stored bytes.Buffer
	if err := digest.Write(ctx, &stored, m, &redact.Policy{Secret: options.Policy.Secret, Anonymize: header.Anonymized}); err != nil {
		return nil, err
	}
	return digest.Read(ctx, bytes.NewReader(stored.Bytes()), int64(stored.Len()), c.Table)
}

// commonHeader returns the header that all digests share, or nil if there is no digest.
func commonHeader(ctx context.Context, set *evidence.Set, policy *redact.Policy) (*digest.Header, error) {
	var common *digest.Header
	var first string
	for _, files := range set.Members {
		if files.Digest == nil {
			continue
		}
		header, err := digest.ReadHeader(ctx, files.Digest, files.Digest.Size)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", files.Path, err)
		case common == nil:
			common, first = &header, files.Path
		case header.KeyID != common.KeyID:
			return nil, fmt.Errorf("%s and %s were made with different keys, so they cannot be compared", first, files.Path)
		case header.Anonymized != common.Anonymized:
			return nil, fmt.Errorf("only one of %s and %s was made with --anonymize, so they cannot be compared", first, files.Path)
		}
	}
	switch {
	case common == nil || !slices.ContainsFunc(set.Members, func(m *evidence.Files) bool { return m.Digest == nil }):
	case policy.Secret == nil:
		return nil, errors.New("to compare a digest with a full member, give the digest's key with --key-file")
	case policy.Secret.ID() != common.KeyID:
		return nil, fmt.Errorf("%s was made with a different key than the one in --key-file", first)
	}
	return common, nil
}

// Compare holds the members against each other.
func (c *Case) Compare(ctx context.Context) error {
	for i, a := range c.Members {
		for _, b := range c.Members[i+1:] {
			c.Pairs = append(c.Pairs, &Pair{A: a, B: b})
		}
	}
	for _, stage := range []func(context.Context) error{c.comparePairs, c.borrowLogs, c.borrowStates, c.countRevisions} {
		if err := stage(ctx); err != nil {
			return err
		}
	}
	for _, pair := range c.Pairs {
		pair.findSplit()
	}
	c.Conclude()
	return nil
}

// Pair returns the comparison of two members, or nil if they are the same or were not compared.
func (c *Case) Pair(a, b *member.Member) *Pair {
	for _, pair := range c.Pairs {
		if pair.A == a && pair.B == b || pair.A == b && pair.B == a {
			return pair
		}
	}
	return nil
}

// Where returns the members for which matches holds.
func (c *Case) Where(matches func(*member.Member) bool) []*member.Member {
	return slices.DeleteFunc(slices.Clone(c.Members), func(m *member.Member) bool { return !matches(m) })
}

// WithID returns the first member that has the ID, or nil.
func (c *Case) WithID(id uint64) *member.Member {
	if found := c.Where(func(m *member.Member) bool { return id != 0 && m.ID() == id }); len(found) > 0 {
		return found[0]
	}
	return nil
}

// Names returns the members' names. The result is never nil.
func Names(members []*member.Member) []string {
	names := make([]string, len(members))
	for i, m := range members {
		names[i] = m.Name
	}
	return names
}
