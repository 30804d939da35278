package procedure

import (
	"regexp"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

var shellSafe = regexp.MustCompile(`^[\w@%+:,./-][\w@%+=:,./-]*$`)

// word quotes text from the evidence, which a tired person will paste into a shell.
func word(text string) string {
	if shellSafe.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// path is word for a file, which must not be taken for a flag.
func path(text string) string {
	if strings.HasPrefix(text, "-") {
		text = "./" + text
	}
	return word(text)
}

// program is a command with the flags that each call of it needs.
type program struct{ command, flags string }

// run puts those flags last, where they hide the least.
func (p program) run(arguments string) string { return p.command + " " + arguments + p.flags }

// runOn is run with a name from the evidence.
func (p program) runOn(verb, name, flags string) string {
	if strings.HasPrefix(name, "-") {
		return p.run(verb+flags) + " " + operand(name)
	}
	return p.run(verb + " " + word(name) + flags)
}

// operand is word for a name that ends a command, and must not be taken for a flag.
func operand(text string) string {
	if strings.HasPrefix(text, "-") {
		return "-- " + word(text)
	}
	return word(text)
}

// Etcdctl is how a line's etcdctl is called for the v3 API.
func Etcdctl(line release.Line) string {
	if line.Has(release.EtcdctlDefaultsToV2) {
		return "ETCDCTL_API=3 etcdctl"
	}
	return "etcdctl"
}

// placeholder stands for something that no file records, and has the plan say so.
func (w *writer) placeholder(name string) string {
	if !slices.Contains(w.placeholders, name) {
		w.placeholders = append(w.placeholders, name)
	}
	return name
}

// name is etcd's name for a peer. One that never started has none.
func (w *writer) name(peer recovery.Peer) string {
	if peer.Name == "" && peer.ID != 0 {
		return w.placeholder("NAME_OF_" + prose.ID(peer.ID))
	} else if peer.Name == "" {
		return w.placeholder("NAME")
	}
	return w.policy.Name(redact.Peer, peer.Name)
}

// label is what the rest of the report calls a peer.
func (w *writer) label(peer recovery.Peer) string {
	if peer.Given != nil {
		return peer.Given.Name
	}
	return w.name(peer)
}

func (w *writer) labels(peers []recovery.Peer) string { return prose.And(each(peers, w.label)) }

func each(peers []recovery.Peer, show func(recovery.Peer) string) (words []string) {
	for _, peer := range peers {
		words = append(words, show(peer))
	}
	return words
}

func (w *writer) peerURLs(peer recovery.Peer) []string {
	if len(peer.PeerURLs) == 0 {
		return []string{w.placeholder("PEER_URL")}
	}
	return w.policy.Names(redact.URL, peer.PeerURLs)
}

// initialCluster is the value of --initial-cluster.
func (w *writer) initialCluster(peers []recovery.Peer) string {
	var pairs []string
	for _, peer := range peers {
		for _, url := range w.peerURLs(peer) {
			pairs = append(pairs, w.name(peer)+"="+url)
		}
	}
	return word(strings.Join(pairs, ","))
}

var loopback = regexp.MustCompile(`^unix|://(localhost:|127\.|\[::1\]|0\.0\.0\.0)`)

// endpoints is the value of --endpoints. A learner answers next to nothing, and is left out.
func (w *writer) endpoints(peers []recovery.Peer) string {
	var urls []string
	for _, peer := range voters(peers) {
		if len(peer.ClientURLs) == 0 {
			urls = append(urls, w.placeholder("CLIENT_URL"))
			continue
		}
		isReachable := func(url string) bool { return !loopback.MatchString(url) }
		urls = append(urls, w.policy.Name(redact.URL, peer.ClientURLs[max(0, slices.IndexFunc(peer.ClientURLs, isReachable))]))
	}
	return word(strings.Join(urls, ","))
}

// credentials makes etcdctl ask for the password, which is never printed.
func (w *writer) credentials() string {
	if w.HasAuth {
		return " --user " + word(w.policy.Name(redact.User, "root"))
	}
	return ""
}

// Quote makes one word of a shell's command line, to follow a flag.
func Quote(text string) string { return word(text) }
