package redact

import (
	"bytes"
	"encoding/base32"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/kube/encryption"
)

// Policy is safe for concurrent use. The zero value shows names and keys, and no values.
type Policy struct {
	ShowValues bool
	// ShowSecrets also shows the data of Kubernetes Secrets.
	ShowSecrets bool
	// SecretsHint, if set, tells the reader how to have a hidden Secret shown.
	SecretsHint string
	// Keyring opens values that are encrypted at rest, if ShowSecrets is set. It is nil if no key was given.
	Keyring   *encryption.Keyring
	Anonymize bool
	// Secret, if set, derives aliases, so that they are the same in every run and on every host.
	// Without it they are numbered in order of appearance.
	Secret *Secret
	// Remember keeps derived aliases for Aliases.
	Remember bool

	mu      sync.Mutex
	aliases map[string]string // by class and original
	counts  map[Class]int
}

// Class is what a name is the name of.
type Class string

// The classes, which open their aliases.
const (
	Member  Class = "member"
	Peer    Class = "peer"
	User    Class = "user"
	Role    Class = "role"
	URL     Class = "url"
	Path    Class = "path"
	Field   Class = "field"
	Host    Class = "host"
	segment Class = "k"
)

var aliasEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// Name returns a name, or its alias, as printable text.
func (p *Policy) Name(class Class, name string) string {
	if !p.Anonymize || name == "" {
		return Printable(name)
	}
	return p.alias(class, name)
}

// Names is Name for a list. The result is never nil.
func (p *Policy) Names(class Class, names []string) []string {
	shown := make([]string, len(names))
	for i, name := range names {
		shown[i] = p.Name(class, name)
	}
	return shown
}

var etcdFileName = regexp.MustCompile(
	`^(db|[01]\.tmp|db\.tmp[.0-9]*|tmp\d+|[0-9a-f]{16}(\.snap\.db|-[0-9a-f]{16}\.(wal|snap)(\.broken)?))$`)

// File is Name for a file. The names that etcd gives say nothing, and stay.
func (p *Policy) File(name string) string {
	if etcdFileName.MatchString(name) {
		return name
	}
	return p.Name(Path, name)
}

// Key returns a key or its alias, as raw bytes. An alias keeps the slashes, and the name of a
// built-in Kubernetes resource.
func (p *Policy) Key(key []byte) []byte {
	if !p.Anonymize {
		return key
	}
	segments := bytes.Split(key, []byte("/"))
	for i := kube.PublicSegments(key); i < len(segments); i++ {
		if len(segments[i]) > 0 {
			segments[i] = []byte(p.alias(segment, string(segments[i])))
		}
	}
	return bytes.Join(segments, []byte("/"))
}

// Segment is Key for one part of a key, such as a namespace, as printable text.
func (p *Policy) Segment(name string) string { return p.Name(segment, name) }

// Kind returns what kind of object a key stands for. Only Kubernetes' own kinds are the same everywhere.
func (p *Policy) Kind(ref kube.Ref) string {
	if ref.IsCustom() {
		return p.Segment(ref.Kind())
	}
	return ref.Kind()
}

// Secrets returns how kube is to treat the data of Secrets.
func (p *Policy) Secrets() kube.Secrets {
	return kube.Secrets{Shown: p.ShowSecrets, Placeholder: "(" + p.WithSecretsHint("hidden") + ")"}
}

// WithSecretsHint completes the reason why a Secret is not shown.
func (p *Policy) WithSecretsHint(reason string) string {
	if p.SecretsHint == "" {
		return reason
	}
	return reason + "; " + p.SecretsHint
}

// KeyText is Key as printable text.
func (p *Policy) KeyText(key []byte) string { return Printable(string(p.Key(key))) }

func (p *Policy) alias(class Class, name string) string {
	id, alias := string(class)+"\x00"+name, ""
	if p.Secret != nil {
		alias = string(class) + "-" + aliasEncoding.EncodeToString(p.Secret.derive("alias\x00" + id)[:8])
		if !p.Remember {
			return alias
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if known, ok := p.aliases[id]; ok {
		return known
	}
	if p.aliases == nil {
		p.aliases, p.counts = map[string]string{}, map[Class]int{}
	}
	p.counts[class]++
	if alias == "" {
		alias = fmt.Sprintf("%s-%d", class, p.counts[class])
	}
	p.aliases[id] = alias
	return alias
}

// Aliases maps each alias that was handed out to the original, as printable text.
func (p *Policy) Aliases() map[string]string {
	p.mu.Lock()
	defer p.mu.Unlock()
	originals := map[string]string{}
	for id, alias := range p.aliases {
		_, name, _ := strings.Cut(id, "\x00")
		originals[alias] = Printable(name)
	}
	return originals
}

// Resource is Kind as kubectl takes it: "configmaps" or "widgets.example.com".
func (p *Policy) Resource(ref kube.Ref) string {
	if ref.IsCustom() {
		return p.Kind(ref)
	}
	if ref.Group == "" {
		return ref.Resource
	}
	return ref.Resource + "." + Printable(ref.Group)
}
