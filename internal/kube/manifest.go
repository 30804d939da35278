package kube

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v2"
)

// Omission is why an object gets no manifest. JSON reports spell it like this.
type Omission string

// The omissions.
const (
	Remade    Omission = "remade"    // a controller makes it again
	Transient Omission = "transient" // it records a moment, or the state of a node
	Finished  Omission = "finished"  // it had run to its end, and would run again
	NoValue   Omission = "no-value"
	Sealed    Omission = "encrypted"
	Hidden    Omission = "secret"    // Secrets were not asked for
	Opaque    Omission = "undecoded" // it is no object, is damaged or too nested, or is protobuf of a kind that the table lacks
)

// Edit is a change to an object that its owner should know of. JSON reports spell it like this.
type Edit string

// The edits.
const (
	OwnersDropped   Edit = "owners-dropped"
	FieldsDropped   Edit = "unknown-fields-dropped"
	VolumeReleased  Edit = "volume-released" // the claim's volume is live, and still names the old claim
	VolumeGone      Edit = "volume-gone"     // the claim's volume was deleted too
	AddressDropped  Edit = "address-dropped"
	TokenDropped    Edit = "token-dropped"
	DefinitionGone  Edit = "definition-gone"  // its CustomResourceDefinition is neither live nor to be created
	DefinitionNew   Edit = "definition-new"   // its CustomResourceDefinition is created just before it
	SettingsDropped Edit = "settings-dropped" // of an object that is Remade without them
)

// World finds other objects by key. Each function returns nil for one that it does not have.
type World struct {
	Live, Deleted func(key []byte) *Object
	// Doomed is when the deletion of the object's namespace began, or zero.
	Doomed time.Time
}

// Manifest is an object as kubectl create takes it.
type Manifest struct {
	// YAML is nil if the object is LeftOut.
	YAML    []byte
	LeftOut Omission
	Edits   []Edit
	// Rank orders manifests so that what an object needs comes before it.
	Rank int
}

var creationOrder = []string{
	"CustomResourceDefinition", "Namespace", "StorageClass", "PersistentVolume", "PersistentVolumeClaim",
	"ClusterRole", "Role", "ServiceAccount", "ClusterRoleBinding", "RoleBinding", "Secret", "ConfigMap",
	"LimitRange", "PriorityClass", "RuntimeClass", "Service", "",
	// These could refuse what comes before them, or call a server that is not back yet.
	"ResourceQuota", "APIService", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding",
	"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration",
}

// LeftOutByKey returns why no value of a key would get a manifest, or "".
func LeftOutByKey(key []byte) Omission {
	ref, isObject := ParseKey(key)
	transient := []string{"nodes", "csinodes", "volumeattachments", "certificatesigningrequests", "ranges"}
	switch {
	case IsChurn(key) || ref.Group == "" && slices.Contains(transient, ref.Resource):
		return Transient
	case !isObject:
		return Opaque
	case ref.Kind() == "IPAddress":
		return Remade
	case ref.Kind() == "ConfigMap" && (ref.Name == "kube-root-ca.crt" || ref.Name == "openshift-service-ca.crt"):
		return Remade
	}
	return ""
}

// NewManifest takes from an object what the API server sets. It changes o, which may be nil.
func NewManifest(key []byte, o *Object, world World) (m Manifest, err error) {
	if !o.hasTree() || !o.IsWellFormed() {
		return Manifest{LeftOut: Opaque}, nil
	}
	version := o.Tree.at("apiVersion").text()
	_, isBuiltIn := schema().Kinds[version+" "+o.Kind]
	if o.Encoding == Protobuf && !isBuiltIn {
		return Manifest{LeftOut: Opaque}, nil
	}
	isBuiltIn = isBuiltIn || strings.HasPrefix(version, "apiextensions.k8s.io/") || strings.HasPrefix(version, "apiregistration.k8s.io/")
	e := &editor{key: key, tree: o.Tree, world: world, Manifest: &m}
	m.Rank = slices.Index(creationOrder, "")
	if isBuiltIn {
		if rank := slices.Index(creationOrder, o.Kind); rank >= 0 {
			m.Rank = rank
		}
		if edit := kindEditors[o.Kind]; edit != nil {
			edit(e)
		}
	} else {
		e.custom()
	}
	if m.LeftOut != "" {
		return m, nil
	}
	e.editMetadata()
	if o.Encoding == Protobuf && dropUnspoken(o.Tree) {
		m.Edits = append(m.Edits, FieldsDropped)
	}
	// The YAML library would leave this name unquoted, which makes it a merge. JSON is YAML too.
	if o.Tree.hasField("<<") {
		m.YAML, err = json.Marshal(o.Tree)
		m.YAML = append(m.YAML, '\n')
		return m, err
	}
	m.YAML, err = yaml.Marshal(o.Tree)
	return m, err
}

type editor struct {
	*Manifest
	key   []byte
	tree  *Node
	world World
	// keepsStatus is set if the status is a field like any other.
	keepsStatus bool
}

func (n *Node) drop(names ...string) {
	for _, name := range names {
		if n != nil {
			delete(n.Fields, name)
		}
	}
}

func (n *Node) items() []*Node {
	if n == nil {
		return nil
	}
	return n.Items
}

func (e *editor) editMetadata() {
	metadata := e.tree.at("metadata")
	// An owner that is created again has a new UID, and the garbage collector deletes what names the old one.
	if len(metadata.at("ownerReferences").items()) > 0 {
		e.Edits = append(e.Edits, OwnersDropped)
	}
	if finalizers := metadata.at("finalizers"); finalizers != nil {
		finalizers.Items = slices.DeleteFunc(finalizers.Items, func(n *Node) bool {
			return n.text() == "foregroundDeletion" || n.text() == "orphan" // the deletion added these
		})
	}
	metadata.drop("uid", "resourceVersion", "selfLink", "generation", "generateName", "creationTimestamp",
		"deletionTimestamp", "deletionGracePeriodSeconds", "managedFields", "ownerReferences")
	if annotations := e.annotations(); annotations != nil && len(annotations.Fields) == 0 {
		metadata.drop("annotations")
	}
	if !e.keepsStatus {
		e.tree.drop("status")
	}
}

// dropUnspoken removes what protobuf stores and JSON would leave out, and fields that have only a number. It reports
// whether one of those had content.
func dropUnspoken(n *Node) (hasLost bool) {
	for _, item := range n.Items {
		hasLost = dropUnspoken(item) || hasLost
	}
	maps.DeleteFunc(n.Fields, func(name string, field *Node) bool {
		if strings.HasPrefix(name, "#") && field.Items != nil {
			isSet := func(n *Node) bool { return string(n.Scalar) != `""` && string(n.Scalar) != "0" }
			hasLost = hasLost || slices.ContainsFunc(field.Items, isSet)
			return true
		}
		hasLost = dropUnspoken(field) || hasLost
		isBareMetadata := name == "metadata" && field.Fields != nil && len(field.Fields) == 0
		return name == "creationTimestamp" && string(field.Scalar) == "null" || isBareMetadata
	})
	return hasLost
}

// MarshalYAML implements yaml.Marshaler, whose result is untyped. Going through JSON would refuse control codes.
func (n *Node) MarshalYAML() (any, error) {
	var whole int64
	var value any
	switch {
	case n.Fields != nil:
		return n.Fields, nil
	case n.Items != nil:
		return n.Items, nil
	case string(n.Scalar) != "null" && json.Unmarshal(n.Scalar, &whole) == nil:
		return whole, nil
	}
	err := json.Unmarshal(n.Scalar, &value)
	return value, err
}
