package report

import (
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
	"github.com/etcd-forensics/etcd-forensics/internal/undelete"
)

// WrittenFile is a file that undelete was asked for. It is not written if Count is 0.
type WrittenFile struct {
	File  string `json:"file"`
	Count int    `json:"count"`
}

// NewWrittenFile describes one.
func NewWrittenFile(path string, count int, options Options) *WrittenFile {
	return &WrittenFile{options.Policy.Name(redact.Path, path), count}
}

// ManifestsFile says what became of each deleted object. Its lists are never limited.
type ManifestsFile struct {
	WrittenFile
	LeftOut []ObjectNote `json:"left_out"`
	// Check lists the objects that differ from what was deleted, or may.
	Check []ObjectNote `json:"check"`
}

// ObjectNote is something to know about one object.
type ObjectNote struct {
	Key
	Object string `json:"object"`
	Code   string `json:"code"`
	Reason string `json:"reason"`
}

var omissionTexts = map[kube.Omission]string{
	kube.Remade:    "Controllers make these again",
	kube.Transient: "These only record a moment, or the state of a node",
	kube.Finished:  "These had run to their end, and would run again",
	kube.NoValue:   "NOT FOUND: no file holds a value of these",
	kube.Opaque:    "These are no objects that can be decoded; an export has their bytes",
}

var editTexts = map[kube.Edit]string{
	kube.OwnersDropped: "Their ownerReferences were removed, or the garbage collector would delete them again",
	kube.FieldsDropped: "They had fields of a newer Kubernetes, which were removed",
	kube.VolumeReleased: "Their volumes still name the old claims, and bind again only once spec.claimRef.uid is " +
		"removed from each PersistentVolume",
	kube.VolumeGone:      "Their volumes were deleted too, so they will get new and empty ones",
	kube.AddressDropped:  "They had a chosen clusterIP, and will get a new one",
	kube.TokenDropped:    "Their old tokens are void, and a controller will fill in new ones",
	kube.DefinitionGone:  "Their CustomResourceDefinitions are not live, and must be created first",
	kube.DefinitionNew:   "If kubectl finds no match for their kinds, which this file defines, run it once more",
	kube.SettingsDropped: "They will be made again without their annotations and settings, which an export has",
}

// NewManifestsFile describes the manifests that were written.
func NewManifestsFile(in *incident.Incident, file *WrittenFile, manifests []undelete.Manifest, options Options) *ManifestsFile {
	v, f := newView(in, options), &ManifestsFile{WrittenFile: *file, LeftOut: []ObjectNote{}, Check: []ObjectNote{}}
	for _, m := range manifests {
		note := func(code, reason string) ObjectNote {
			return ObjectNote{v.key(m.Key), v.objectName(m.Key), code, reason}
		}
		switch {
		case m.LeftOut != "":
			f.LeftOut = append(f.LeftOut, note(string(m.LeftOut), v.omissionText(m)))
		case m.Value.IsTerminating:
			f.Check = append(f.Check, note("terminating", "Only a value from after their deletion began is left"))
		case m.Value.From == undelete.FromFreePage:
			f.Check = append(f.Check, note("free-page", "Their values come from free pages, which have no checksum"))
		case !m.Value.IsLast:
			f.Check = append(f.Check, note("maybe-outdated", "Their values are not proved to be the last"))
		}
		for _, edit := range m.Edits {
			f.Check = append(f.Check, note(string(edit), editTexts[edit]))
		}
	}
	return f
}

func (v *view) omissionText(m undelete.Manifest) string {
	switch {
	case m.Sealed != nil && v.policy.Anonymize:
		return "ENCRYPTED, and the keys that were given do not open them"
	case m.Sealed != nil:
		return "ENCRYPTED: " + m.Sealed.Error()
	case m.LeftOut == kube.Hidden:
		return v.policy.WithSecretsHint("SECRET")
	}
	return omissionTexts[m.LeftOut]
}

// objectName returns "Deployment shop/web", or the key if it is no object's.
func (v *view) objectName(key []byte) string {
	ref, isObject := kube.ParseKey(key)
	switch {
	case !isObject:
		return v.key(key).Text()
	case ref.Namespace == "":
		return v.policy.Kind(ref) + " " + v.policy.Segment(ref.Name)
	}
	return v.policy.Kind(ref) + " " + v.policy.Segment(ref.Namespace) + "/" + v.policy.Segment(ref.Name)
}
