package distribution

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/request"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member/keyspace"
)

// Name is a distribution, as --distribution takes it.
type Name string

// The distributions.
const (
	Etcd      Name = "etcd"
	Kubeadm   Name = "kubeadm"
	K3s       Name = "k3s"
	RKE2      Name = "rke2"
	OpenShift Name = "openshift"
	Talos     Name = "talos"
	Bitnami   Name = "bitnami"
)

// Names lists them all.
var Names = []Name{Etcd, Kubeadm, K3s, RKE2, OpenShift, Talos, Bitnami}

// RestoresByItself reports whether the distribution's own tool takes the snapshot, so that the user
// cannot pass flags to `snapshot restore`.
func (n Name) RestoresByItself() bool { return n != Etcd && n != Kubeadm }

// SignKind is where a Sign was found.
type SignKind int

// The kinds of sign.
const (
	PeerURL SignKind = iota
	Key
	KeyPrefix
	NodeAnnotation
	Path
)

// Sign is a trace of a distribution.
type Sign struct {
	Of      Name
	Kind    SignKind
	Pattern string
}

// Found is the distribution whose procedure applies.
type Found struct {
	Name Name
	// IsChosen is set if the user named it.
	IsChosen bool
	// Signs are the strongest that were found. They may be of another distribution than Name.
	Signs []Sign
	// IsExternal is set if a distribution keeps its data in this etcd, and does not manage it.
	IsExternal bool
	// DataDir is the data dir that kubeadm's configuration names, or "".
	DataDir string
}

const kubeadmConfig = "/registry/configmaps/kube-system/kubeadm-config"

var keySigns = []Sign{
	{Kubeadm, Key, kubeadmConfig},
	{K3s, Key, "k3s/apiaddresses"},
	{K3s, Key, "/registry/secrets/kube-system/k3s-serving"},
	{RKE2, Key, "rke2/apiaddresses"},
	{RKE2, Key, "/registry/secrets/kube-system/rke2-serving"},
	{OpenShift, KeyPrefix, "/openshift.io/"},
	{OpenShift, KeyPrefix, "/kubernetes.io/"},
	{Talos, KeyPrefix, "talos:v1:"},
}

var pathSigns = []Sign{
	{K3s, Path, "k3s/server/db/"}, {RKE2, Path, "rke2/server/db/"}, {Bitnami, Path, "bitnami/etcd/"},
}

// Recognise looks for signs, and picks the distribution unless the user has chosen one.
func Recognise(in *incident.Incident, chosen Name) Found {
	return recognise(clues{Incident: in}, chosen)
}

// Again recognises once more, with the keys that a recovery has found.
func (f Found) Again(in *incident.Incident, recovered *keyspace.History) Found {
	if !f.IsChosen {
		f.Name = ""
	}
	return recognise(clues{in, recovered}, f.Name)
}

type clues struct {
	*incident.Incident
	recovered *keyspace.History // may be nil
}

func recognise(in clues, chosen Name) Found {
	// The peer URLs say what runs this etcd. The keys say only who stores data in it.
	found := Found{Name: Etcd, Signs: inPeerURLs(in)}
	if len(found.Signs) == 0 {
		found.Signs = append(inKeys(in), inNodes(in)...)
		found.IsExternal = len(found.Signs) > 0 && isExternal(in, found.Signs)
	}
	if len(found.Signs) == 0 {
		found.Signs = inPaths(in)
	}
	if dataDir := kubeadmDataDir.FindSubmatch(valueOf(in, []byte(kubeadmConfig))); dataDir != nil {
		found.DataDir = string(dataDir[1])
	}
	switch candidates := found.Candidates(); {
	case chosen != "":
		found.Name, found.IsChosen = chosen, true
	case len(candidates) == 1 && !found.IsExternal:
		found.Name = candidates[0]
	}
	return found
}

// Candidates are the distributions of which there are signs.
func (f Found) Candidates() (names []Name) {
	for _, sign := range f.Signs {
		if !slices.Contains(names, sign.Of) {
			names = append(names, sign.Of)
		}
	}
	return names
}

func inKeys(in clues) []Sign {
	return slices.DeleteFunc(slices.Clone(keySigns), func(sign Sign) bool {
		if sign.Kind == KeyPrefix {
			return len(in.Table.InSpan(request.Prefix([]byte(sign.Pattern)))) == 0
		}
		_, isKnown := in.Table.Find([]byte(sign.Pattern))
		return !isKnown
	})
}

// inNodes finds Talos after its short-lived locks have been compacted. It marks every node, so a few will do.
func inNodes(in clues) []Sign {
	sign := Sign{Talos, NodeAnnotation, "talos.dev/owned-"}
	nodes := in.Table.InSpan(request.Prefix([]byte("/registry/minions/")))
	for _, node := range nodes[:min(len(nodes), 20)] {
		if bytes.Contains(valueOf(in, in.Table.Key(node)), []byte(sign.Pattern)) {
			return []Sign{sign}
		}
	}
	return nil
}

func inPeerURLs(in clues) []Sign {
	if anyPeerURL(in, func(url string) bool { _, isPod := PodOf(url); return isPod }) {
		return []Sign{{Bitnami, PeerURL, "NAME-N.NAME-headless.NAMESPACE.svc"}}
	}
	return nil
}

func inPaths(in clues) []Sign {
	return slices.DeleteFunc(slices.Clone(pathSigns), func(sign Sign) bool {
		return !slices.ContainsFunc(in.Members, func(m *incident.Member) bool {
			return strings.Contains(filepath.ToSlash(m.Files.Path), sign.Pattern)
		})
	})
}

var (
	kubeadmDataDir  = regexp.MustCompile(`\n    dataDir: (/[\w./-]*\w)/?\n`)
	kubeadmExternal = regexp.MustCompile(`\netcd:\n  external:`)
	serviceHost     = regexp.MustCompile(`\.svc[.:]`)
	podURL          = regexp.MustCompile(`^https?://(([a-z0-9-]+)-\d+)\.([a-z0-9-]+)-headless\.([a-z0-9-]+)\.svc[.:]`)
	nodeSuffix      = regexp.MustCompile(`^(.+)-[0-9a-f]{8}$`)
)

// isExternal tells an etcd that runs in pods, or that the distribution was merely pointed at.
func isExternal(in clues, signs []Sign) bool {
	// MicroShift has OpenShift's keys, and none of its procedures.
	_, isMicroShift := in.Table.Find([]byte("/kubernetes.io/configmaps/kube-public/microshift-version"))
	if isMicroShift || anyPeerURL(in, serviceHost.MatchString) || kubeadmExternal.Match(valueOf(in, []byte(kubeadmConfig))) {
		return true
	}
	// k3s and rke2 write the API addresses only to an etcd of their own, whose members they name.
	isOnlyServingSecret := len(signs) == 1 && strings.HasSuffix(signs[0].Pattern, "-serving")
	return isOnlyServingSecret && !slices.ContainsFunc(in.Members, func(m *incident.Member) bool {
		return len(m.Roster) == 0 || NodeOf(m.Roster[0].Name) != m.Roster[0].Name
	})
}

func anyPeerURL(in clues, matches func(string) bool) bool {
	for _, m := range in.Members {
		for _, peer := range m.Roster {
			if slices.ContainsFunc(peer.PeerURLs, matches) {
				return true
			}
		}
	}
	return false
}

// valueOf returns the last value of a key on the first member that can show one, or nil.
func valueOf(in clues, key []byte) []byte {
	id, isKnown := in.Table.Find(key)
	histories := []*keyspace.History{in.recovered}
	for _, m := range in.Where((*incident.Member).HasValues) {
		histories = append(histories, m.DB.History)
	}
	for _, keys := range histories {
		if !isKnown || keys == nil {
			continue
		}
		if record := keys.Get(id, keys.Head); record != nil {
			if value, err := in.Table.Value(record); err == nil {
				return value
			}
		}
	}
	return nil
}

// Pod is where the Bitnami chart runs a member.
type Pod struct{ Name, StatefulSet, Namespace string }

// PodOf reads a peer URL of the Bitnami chart.
func PodOf(url string) (Pod, bool) {
	parts := podURL.FindStringSubmatch(url)
	if parts == nil || parts[2] != parts[3] {
		return Pod{}, false
	}
	return Pod{Name: parts[1], StatefulSet: parts[2], Namespace: parts[4]}, true
}

// NodeOf returns the node of a k3s or rke2 member, whose name is the node's and eight random digits.
func NodeOf(name string) string { return nodeSuffix.ReplaceAllString(name, "$1") }
