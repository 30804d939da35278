package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube/encryption"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// readKeys takes the configurations, and the token with which addKeysFromEtcd finds one more.
func (s *invocation) readKeys() error {
	if s.flags.IsSet("encryption-config") || s.flags.IsSet("token-file") {
		s.policy.Keyring = &encryption.Keyring{}
	}
	use := func(path string, take func([]byte) error) error {
		if evidence.MayBeEvidence(path) {
			return fmt.Errorf("cannot use %s: it is an archive or a file of etcd's; unpack it, and name the file with the keys", path)
		}
		text, err := evidence.ReadSmallText(path)
		if err != nil {
			return err
		} else if err := take(text); err != nil {
			return fmt.Errorf("cannot use %s: %w", path, err)
		}
		return nil
	}
	for _, path := range s.flags.StringSlice("encryption-config") {
		if err := use(path, s.policy.Keyring.AddConfig); err != nil {
			return err
		}
	}
	if !s.flags.IsSet("token-file") {
		return nil
	}
	return use(s.flags.String("token-file"), func(text []byte) error {
		token, err := encryption.ParseToken(string(text))
		s.token = &token
		return err
	})
}

// addKeysFromEtcd pools every version of the configuration that the members hold, since keys are rotated.
func (s *invocation) addKeysFromEtcd(in *incident.Incident) error {
	failure := errors.New("these members hold no bootstrap data for that token; it is another cluster's, or was rotated")
	key, isKnown := in.Table.Find(s.token.Key())
	isTried, hasKeys := map[keyspace.Fingerprint]bool{}, false
	for _, m := range in.Where(func(m *incident.Member) bool { return isKnown && m.HasValues() }) {
		for record := range m.DB.History.NewestFirst(key) {
			if record.Tombstone || isTried[record.Value] {
				continue
			}
			value, err := in.Table.Value(record)
			failure = cmp.Or(err, s.policy.Keyring.AddBootstrap(*s.token, value))
			isTried[record.Value], hasKeys = true, hasKeys || failure == nil
		}
	}
	if hasKeys {
		return nil
	}
	return fmt.Errorf("cannot use %s: %w", s.flags.String("token-file"), failure)
}
