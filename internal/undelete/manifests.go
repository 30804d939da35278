package undelete

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/kube/encryption"
)

// Manifest is what became of one deleted object.
type Manifest struct {
	*Deletion
	kube.Manifest
	// Sealed is set if its value could not be decrypted.
	Sealed *encryption.Error
}

// Manifests prepares every deleted object, in an order in which they can be created. Secrets, and whatever was
// encrypted, are left out unless withSecrets is set.
func (r *Result) Manifests(withSecrets bool) ([]Manifest, error) {
	s, deleted := r.scene, map[string]*Deletion{}
	for _, d := range r.Deletions {
		deleted[string(d.Key)] = d
	}
	world := kube.World{
		Live: func(key []byte) *kube.Object {
			plain, _ := s.Keyring.Open(key, s.liveValue(key))
			return kube.Decode(key, plain)
		},
		Deleted: func(key []byte) *kube.Object {
			if d := deleted[string(key)]; d != nil && d.Value != nil {
				value, _ := s.in.Table.Value(&d.Value.Record)
				plain, _ := s.Keyring.Open(key, value)
				return kube.Decode(key, plain)
			}
			return nil
		},
	}
	var manifests []Manifest
	doomed := map[*Deletion]time.Time{}
	for _, g := range r.Groups {
		for _, d := range g.Deletions {
			if g.Lead != nil {
				doomed[d] = g.Lead.Asked.Earliest
			}
		}
	}
	for _, d := range r.Deletions {
		world.Doomed = doomed[d]
		m, err := s.manifestOf(d, world, withSecrets)
		if err := cmp.Or(err, s.ctx.Err()); err != nil {
			return nil, err
		}
		manifests = append(manifests, m)
	}
	slices.SortStableFunc(manifests, func(a, b Manifest) int {
		return cmp.Or(cmp.Compare(a.Rank, b.Rank), slices.Compare(a.Key, b.Key))
	})
	return manifests, nil
}

func (s *scene) manifestOf(d *Deletion, world kube.World, withSecrets bool) (m Manifest, err error) {
	m.Deletion = d
	if m.LeftOut = kube.LeftOutByKey(d.Key); m.LeftOut != "" {
		return m, nil
	} else if d.Value == nil {
		m.LeftOut = kube.NoValue
		return m, nil
	}
	value, err := s.in.Table.Value(&d.Value.Record)
	if err != nil {
		return m, err
	}
	plain, err := s.Keyring.Open(d.Key, value)
	object := kube.Decode(d.Key, plain)
	if m.Sealed, _ = errors.AsType[*encryption.Error](err); m.Sealed != nil {
		m.LeftOut = kube.Sealed
	} else if !withSecrets && (encryption.IsEncrypted(value) || kube.IsSecret(d.Key, object)) {
		m.LeftOut = kube.Hidden
	} else {
		m.Manifest, err = kube.NewManifest(d.Key, object, world)
		return m, err
	}
	return m, nil
}
