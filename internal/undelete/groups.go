package undelete

import (
	"cmp"
	"slices"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/clock"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
)

// GroupKind is what holds a Group together. JSON reports spell it like this.
type GroupKind string

// The kinds, from the most to the least alarming.
const (
	WholeNamespace GroupKind = "namespace" // a Namespace, and all that went with it
	Burst          GroupKind = "burst"     // many keys at once
	Unseen         GroupKind = "unseen"    // keys whose deletion lies before the log
	Trickle        GroupKind = "trickle"   // keys of one kind, one at a time
	Churn          GroupKind = "churn"     // Events, Leases, and keys whose lease ended
)

var kindOrder = []GroupKind{WholeNamespace, Burst, Unseen, Trickle, Churn}

// Group is deletions that belong together.
type Group struct {
	Kind GroupKind
	// Namespace is set for Kubernetes objects that have one, and Prefix for keys that are no objects.
	Namespace string
	Prefix    []byte
	Deletions []*Deletion
	// Began is when the first was asked for.
	Began clock.Bounds
	// Lead is the deletion of a WholeNamespace itself. It is not among the Deletions while it IsTerminating.
	Lead          *Deletion
	IsTerminating bool
}

const (
	// A burst has one revision, or at least smallestBurst deletions. Each follows the last within longestPause, or where there
	// is no time, within nearRevisions.
	smallestBurst = 5
	longestPause  = time.Second
	nearRevisions = 3
)

type scope struct{ namespace, prefix string }

func scopeOf(d *Deletion) scope {
	if ref, isObject := kube.ParseKey(d.Key); isObject {
		return scope{namespace: ref.Scope()}
	}
	return scope{prefix: string(kube.Prefix(d.Key))}
}

func (s *scene) groups(deletions []*Deletion) (groups []*Group) {
	byScope, order := map[scope][]*Deletion{}, []scope{}
	for _, d := range deletions {
		at := scopeOf(d)
		if byScope[at] == nil {
			order = append(order, at)
		}
		byScope[at] = append(byScope[at], d)
	}
	churn := &Group{Kind: Churn}
	for _, at := range order {
		rest := byScope[at]
		add := func(kind GroupKind, belongs func(*Deletion) bool) *Group {
			g := &Group{Kind: kind, Namespace: at.namespace, Prefix: []byte(at.prefix)}
			rest = slices.DeleteFunc(rest, func(d *Deletion) bool {
				if belongs(d) {
					g.Deletions = append(g.Deletions, d)
				}
				return belongs(d)
			})
			groups = append(groups, g)
			return g
		}
		if lead := s.namespaceDeletion(at.namespace, rest); lead != nil {
			g := add(WholeNamespace, func(d *Deletion) bool {
				return d == lead || !lead.Asked.IsKnown() || !d.When.IsBefore(lead.Asked.Earliest) && !isLikelyBefore(d, lead)
			})
			g.Lead, g.IsTerminating = lead, !slices.Contains(g.Deletions, lead)
		}
		rest = slices.DeleteFunc(rest, func(d *Deletion) bool {
			if d.IsByLease || kube.IsChurn(d.Key) {
				churn.Deletions = append(churn.Deletions, d)
			}
			return d.IsByLease || kube.IsChurn(d.Key)
		})
		add(Unseen, func(d *Deletion) bool { return d.Revision == 0 && d.Index == 0 })
		var single []*Deletion
		for len(rest) > 0 {
			end := 1
			for end < len(rest) && isRightAfter(rest[end-1], rest[end]) {
				end++
			}
			if end >= smallestBurst || end > 1 && rest[0].Revision != 0 && rest[0].Revision == rest[end-1].Revision {
				groups = append(groups, &Group{Kind: Burst, Namespace: at.namespace, Prefix: []byte(at.prefix), Deletions: rest[:end:end]})
			} else {
				single = append(single, rest[:end]...)
			}
			rest = rest[end:]
		}
		groups = append(groups, &Group{Kind: Trickle, Namespace: at.namespace, Prefix: []byte(at.prefix), Deletions: single})
	}
	slices.SortStableFunc(churn.Deletions, func(a, b *Deletion) int { return cmp.Compare(s.placeOf(a), s.placeOf(b)) })
	groups = slices.DeleteFunc(append(groups, churn), func(g *Group) bool { return len(g.Deletions) == 0 })
	for _, g := range groups {
		first := cmp.Or(g.Lead, g.Deletions[0])
		g.Began = cmp.Or(first.Asked, first.When)
	}
	slices.SortStableFunc(groups, func(a, b *Group) int {
		return cmp.Or(slices.Index(kindOrder, a.Kind)-slices.Index(kindOrder, b.Kind), len(b.Deletions)-len(a.Deletions))
	})
	return groups
}

func isLikelyBefore(d, lead *Deletion) bool {
	return d.When.IsKnown() && d.When.Error() < time.Minute && d.When.Time().Before(lead.Asked.Earliest)
}

func isRightAfter(a, b *Deletion) bool {
	switch {
	case a.Revision != 0 && b.Revision != 0 && b.Revision-a.Revision <= nearRevisions, a.Index != 0 && b.Index-a.Index <= 1:
		return true
	case !a.When.IsKnown() || !b.When.IsKnown() || b.When.Error() > time.Minute:
		return false
	}
	return b.When.Time().Sub(a.When.Time()) <= longestPause
}

// namespaceDeletion returns that of a Namespace which is gone or terminating, or nil.
func (s *scene) namespaceDeletion(name string, inside []*Deletion) *Deletion {
	if name == "" {
		return nil
	}
	key := kube.KeyBeside(inside[0].Key, "namespaces", "", name)
	if at := slices.IndexFunc(inside, func(d *Deletion) bool { return string(d.Key) == string(key) }); at >= 0 {
		return inside[at]
	}
	plain, _ := s.Keyring.Open(key, s.liveValue(key))
	if stamps := kube.StampsOf(plain); !stamps.DeletionAsked.IsZero() {
		asked := query.AskedAt(stamps)
		return &Deletion{Key: key, Asked: asked, Author: query.DeleterOf(s.in, key, asked)}
	}
	return nil
}

func (s *scene) liveValue(key []byte) []byte {
	id, isKnown := s.in.Table.Find(key)
	if !isKnown || !s.isLive(id) {
		return nil
	}
	value, _ := s.in.Table.Value(s.present.Get(id, s.present.Head))
	return value
}
