package report

import (
	"encoding/base64"
	"slices"
	"unicode/utf8"

	"github.com/etcd-forensics/etcd-forensics/internal/clock"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/kube/encryption"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/member/raftlog"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// SchemaVersion is the schema_version of every document.
const SchemaVersion = 1

// Options say how much a document shows.
type Options struct {
	Policy *redact.Policy
	// Limit is the most rows in any list; 0 means all.
	Limit int
	// Span chooses the rows of a listing by time.
	Span clock.Span
	// Notes say how the user's times and logs were read.
	Notes []string
}

// view is an incident as it may be shown.
type view struct {
	*incident.Incident
	policy *redact.Policy
	limit  int
	span   clock.Span
	notes  []string
	// sealed holds why values that were to be shown could not be decrypted.
	sealed []string
	cursor raftlog.Cursor
}

func newView(in *incident.Incident, options Options) *view {
	return &view{Incident: in, policy: options.Policy, limit: options.Limit, span: options.Span, notes: options.Notes}
}

// allNotes returns those that every document has, after some of its own.
func (v *view) allNotes(own ...string) []string {
	notes := append([]string{}, own...)
	for _, reason := range v.sealed {
		notes = append(notes, "Cannot decrypt a value: "+reason+".")
	}
	return append(notes, v.notes...)
}

// isOverLimit reports whether the row of a number, counted from 1, is left out.
func (v *view) isOverLimit(number int) bool { return v.limit > 0 && number > v.limit }

func limited[T any](rows []T, limit int) []T {
	if limit > 0 && len(rows) > limit {
		rows = rows[:limit]
	}
	return append([]T{}, rows...)
}

// Key is a key in a document. One that is not UTF-8 is quoted, and comes in base64 as well.
type Key struct {
	Key       string `json:"key"`
	KeyBase64 string `json:"key_base64,omitempty"`
}

// Text is the key as it is printed and typed.
func (k Key) Text() string {
	if k.KeyBase64 != "" {
		return k.Key
	}
	return redact.Printable(k.Key)
}

func (v *view) key(raw []byte) Key {
	if raw = v.policy.Key(raw); !utf8.Valid(raw) {
		return Key{Key: redact.Printable(string(raw)), KeyBase64: base64.StdEncoding.EncodeToString(raw)}
	}
	return Key{Key: string(raw)}
}

// Value is a value that the user asked to see. Exactly one field besides Encoding is set.
type Value struct {
	Text   *string    `json:"text,omitempty"`
	Base64 string     `json:"base64,omitempty"`
	Object *kube.Node `json:"object,omitempty"`
	Hidden string     `json:"hidden,omitempty"` // why it is not shown
	// Encoding is how Kubernetes stored it.
	Encoding kube.Encoding `json:"encoding,omitempty"`
}

// value returns nil unless values are shown. decode turns Kubernetes objects into trees.
func (v *view) value(key, raw []byte, decode bool) *Value {
	if !v.policy.ShowValues {
		return nil
	}
	raw, sealed := v.decrypted(key, raw)
	if sealed != "" && (decode || v.policy.Keyring != nil) {
		return &Value{Encoding: kube.Encrypted, Hidden: sealed}
	}
	shown := kube.Show(key, raw, v.policy.Secrets())
	object := shown.Object
	switch {
	case decode && object != nil:
		return &Value{Encoding: object.Encoding, Object: object.Tree}
	case shown.Secret && object == nil:
		return &Value{Hidden: v.policy.WithSecretsHint("a damaged Secret, or a value that is stored like one")}
	case shown.Secret:
		return &Value{Hidden: v.policy.WithSecretsHint("a Secret")}
	case utf8.Valid(raw):
		return &Value{Text: new(string(raw))}
	}
	return &Value{Base64: base64.StdEncoding.EncodeToString(raw)}
}

// decrypted opens a value that is encrypted at rest, if that is asked for. Otherwise it says why it does not.
func (v *view) decrypted(key, raw []byte) (plain []byte, sealed string) {
	object := kube.Decode(key, raw[:min(len(raw), 32)])
	if object == nil || object.Encoding != kube.Encrypted {
		return raw, ""
	}
	sealed = "encrypted at rest with " + object.Provider
	plain, err := v.policy.Keyring.Open(key, raw)
	switch {
	case !encryption.IsEncrypted(raw):
	case !v.policy.ShowSecrets && v.policy.Keyring != nil:
		sealed = v.policy.WithSecretsHint(sealed)
	case !v.policy.ShowSecrets && object.Provider != "kms":
	case err == nil:
		return plain, ""
	default:
		if sealed += "; " + err.Error(); v.policy.Keyring != nil && !slices.Contains(v.sealed, err.Error()) && len(v.sealed) < 10 {
			v.sealed = append(v.sealed, err.Error())
		}
	}
	return raw, sealed
}

// object decodes a record's value, as far as it may be decrypted. It is nil for one that is no Kubernetes object.
func (v *view) object(record *keyspace.Record) *kube.Object {
	object := v.Object(record)
	if object == nil || object.Encoding != kube.Encrypted || !v.policy.ShowSecrets {
		return object
	}
	raw, _ := v.Table.Value(record)
	plain, _ := v.decrypted(v.Table.Key(record.Key), raw)
	return kube.Decode(v.Table.Key(record.Key), plain)
}

// storedValue is value for a record. A value that cannot be read is hidden, with the reason.
func (v *view) storedValue(record *keyspace.Record, decode bool) *Value {
	if !v.policy.ShowValues || record.Tombstone {
		return nil
	}
	raw, err := v.Table.Value(record)
	if err != nil {
		return &Value{Hidden: err.Error()}
	}
	return v.value(v.Table.Key(record.Key), raw, decode)
}

func leaseID(id int64) *string {
	if id == 0 {
		return nil
	}
	return new(prose.ID(id))
}

// nameOf returns what to call a member ID: the name that it was given here, else its name in
// etcd unless that could be mistaken for one of those, else the ID.
func (v *view) nameOf(id uint64) string {
	if m := v.WithID(id); m != nil {
		return m.Name
	}
	for _, m := range v.Members {
		peer, _ := m.Peer(id)
		name := v.policy.Name(redact.Peer, peer.Name)
		if name != "" && !slices.Contains(crosscheck.Names(v.Members), name) {
			return name
		}
	}
	return prose.ID(id)
}

// receiver names the member that proposed a request, if the 16 bits in its ID fit only one.
func (v *view) receiver(m *incident.Member, r *request.Request) *string {
	found := uint64(0)
	for _, id := range append(m.KnownIDs(), m.ID()) {
		if r.ID == 0 || id == 0 || uint16(id) != r.Proposer() {
			continue
		}
		if found != 0 && found != id {
			return nil
		}
		found = id
	}
	if found == 0 {
		return nil
	}
	return new(v.nameOf(found))
}
