// Package report builds the documents that commands print. Their JSON form is a promise: fields are
// added, never renamed or removed.
//
// Redaction happens here and nowhere later. Every string of the evidence enters a document through
// the redact.Policy, and values enter only through Builder.value.
package report

import (
	"context"
	"encoding/base64"
	"slices"
	"unicode/utf8"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// SchemaVersion is the schema_version of every document.
const SchemaVersion = 1

// Builder makes documents from a case.
type Builder struct {
	*crosscheck.Case
	Policy *redact.Policy
	// Limit is the most rows in any list; 0 means all.
	Limit int
	Ctx   context.Context
}

// Filter narrows a listing. Its zero value passes everything.
type Filter struct {
	Keys  *request.Span
	Lease int64
}

func (f Filter) wantsKey(key []byte) bool { return f.Keys == nil || f.Keys.Contains(key) }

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

func (b *Builder) key(raw []byte) Key {
	if raw = b.Policy.Key(raw); !utf8.Valid(raw) {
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
func (b *Builder) value(key, raw []byte, decode bool) *Value {
	if !b.Policy.ShowValues {
		return nil
	}
	view := kube.Show(key, raw, b.Policy.Secrets())
	object := view.Object
	switch {
	case decode && object != nil && object.Encoding == kube.Encrypted:
		return &Value{Encoding: object.Encoding, Hidden: "encrypted at rest with " + object.Provider}
	case decode && object != nil:
		return &Value{Encoding: object.Encoding, Object: object.Tree}
	case view.Secret && object == nil:
		return &Value{Hidden: b.Policy.WithSecretsHint("a damaged Secret, or a value that is stored like one")}
	case view.Secret:
		return &Value{Hidden: b.Policy.WithSecretsHint("a Secret")}
	case utf8.Valid(raw):
		return &Value{Text: new(string(raw))}
	}
	return &Value{Base64: base64.StdEncoding.EncodeToString(raw)}
}

// storedValue is value for a record. A value that cannot be read is hidden, with the reason.
func (b *Builder) storedValue(record *keyspace.Record, decode bool) *Value {
	if !b.Policy.ShowValues || record.Tombstone {
		return nil
	}
	raw, err := b.Table.Value(record)
	if err != nil {
		return &Value{Hidden: err.Error()}
	}
	return b.value(b.Table.Key(record.Key), raw, decode)
}

// object decodes a record as a Kubernetes object, or returns nil.
func (b *Builder) object(record *keyspace.Record) *kube.Object {
	if record == nil || record.Tombstone {
		return nil
	}
	raw, err := b.Table.Value(record)
	if err != nil {
		return nil
	}
	return kube.Decode(b.Table.Key(record.Key), raw)
}

// describeObject returns "Deployment shop/web".
func (b *Builder) describeObject(o *kube.Object) string {
	if o == nil {
		return ""
	}
	if o.Encoding == kube.Encrypted {
		return "encrypted at rest with " + o.Provider
	}
	kind, name := o.Kind, o.Name
	if b.Policy.Anonymize && !kube.IsBuiltIn(kind) {
		kind = b.Policy.Name(redact.Field, kind)
	}
	if o.Namespace != "" {
		name = o.Namespace + "/" + name
	}
	return prose.Sentences(kind, b.Policy.KeyText([]byte(name)))
}

func leaseID(id int64) *string {
	if id == 0 {
		return nil
	}
	return new(prose.ID(id))
}

// nameOf returns what to call a member ID: the name that it was given here, else its name in
// etcd unless that could be mistaken for one of those, else the ID.
func (b *Builder) nameOf(id uint64) string {
	if m := b.WithID(id); m != nil {
		return m.Name
	}
	for _, m := range b.Members {
		peer, _ := m.Peer(id)
		name := b.Policy.Name(redact.Peer, peer.Name)
		if name != "" && !slices.Contains(crosscheck.Names(b.Members), name) {
			return name
		}
	}
	return prose.ID(id)
}

// receiver names the member that proposed a request, if the 16 bits in its ID fit only one.
func (b *Builder) receiver(m *member.Member, r *request.Request) *string {
	found := uint64(0)
	for _, id := range append(m.KnownIDs(), m.ID()) {
		if r.ID != 0 && id != 0 && uint16(id) == r.Proposer() {
			if found != 0 && found != id {
				return nil
			}
			found = id
		}
	}
	if found == 0 {
		return nil
	}
	return new(b.nameOf(found))
}
