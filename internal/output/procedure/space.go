package procedure

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
	"github.com/etcd-forensics/etcd-forensics/internal/space"
)

// spaceWriter writes the steps that free space in a running cluster.
type spaceWriter struct {
	*space.Account
	policy  *redact.Policy
	etcdctl program
	steps   []Step
}

// FreeSpace returns the steps of an account's advice, and none if there is nothing to do.
func FreeSpace(a *space.Account, policy *redact.Policy) []Step {
	w := &spaceWriter{Account: a, policy: policy, etcdctl: program{command: Etcdctl(a.Member.Release())}, steps: []Step{}}
	const raise = "Raise --quota-backend-bytes on every member, and restart them one at a time."
	switch advised := a.Advised; {
	case !a.IsWhole():
		return w.steps
	case advised == nil && a.IsTight(a.Size):
		w.add(raise + " Or delete by hand what you can spare; then compact and defragment.")
	case advised == nil:
	case advised.Action != space.Delete:
		w.shrink(advised.Action)
	default:
		// While writes are refused, nobody can scale the writer down or take a finalizer off.
		if a.IsRefusing && advised.Target.IsKubernetes() {
			if a.Remedy(space.Compact).Size < a.Limit()-a.Limit()/50 {
				w.shrink(space.Compact)
			} else {
				w.add(raise)
			}
			w.disarm("Let writes through again, and take the next step at once.")
		}
		w.delete(advised)
		w.shrink(space.Compact)
	}
	if a.IsRefusing {
		w.disarm("Clear the alarm.")
	}
	return w.steps
}

func (w *spaceWriter) add(text string, commands ...string) {
	w.steps = append(w.steps, Step{Text: text, Commands: append([]string{}, commands...)})
}

func (w *spaceWriter) disarm(text string) { w.add(text, w.etcdctl.run("alarm disarm")) }

func (w *spaceWriter) shrink(action space.Action) {
	defrag := w.etcdctl.run("defrag --cluster --command-timeout 10m")
	if action == space.Defragment {
		w.add("Defragment. Each member pauses for its turn.", defrag)
		return
	}
	// The copy's revision may be long past.
	w.add("Compact, which ends older watches, and defragment. Each member pauses for its turn.",
		"revision=$("+w.etcdctl.run("endpoint status -w fields")+` | awk '/"Revision"/ {print $3; exit}')`,
		w.etcdctl.run(`compact "$revision" --physical --command-timeout 10m`), defrag)
}

func (w *spaceWriter) delete(remedy *space.Remedy) {
	target := remedy.Target
	isPlain := func(texts ...string) bool {
		for _, text := range texts {
			if text != "" && redact.Printable(text) != text {
				return false
			}
		}
		return true
	}
	writer := "what writes them"
	if target.Manager != "" {
		writer = w.policy.Name(redact.User, target.Manager)
	}
	start := fmt.Sprintf("Stop %s, or the db fills again. Take a backup.", writer)
	prefix := string(w.policy.Key([]byte(target.Prefix)))
	switch {
	case !isPlain(prefix, target.Manager, target.Resource, target.Group, target.Namespace):
		w.add(start + " Then delete the keys, if they are not needed. Their names cannot be typed in a shell.")
		return
	case !target.IsKubernetes():
		w.add(fmt.Sprintf("%s Then delete the %s, if they are not needed.", start, prose.Count(target.LiveKeys, "key")),
			w.etcdctl.run("del --prefix --command-timeout 10m")+" "+operand(prefix))
		return
	}
	resource, scope := operand(w.policy.Resource(target.Ref)), ""
	if remedy.IsEverywhere {
		scope = " --all-namespaces"
	} else if target.Namespace != "" {
		scope = " --namespace " + word(w.policy.Segment(target.Namespace))
	}
	// The filter is that of kube.Managers.Owners. An encrypted object shows no manager here, and does to kubectl.
	filter, variable := ".items[].metadata", ""
	if target.Manager != "" {
		filter += " | select([.managedFields[]? | select(.subresource == null).manager] | unique == [$m])"
		variable = " --arg m " + word(writer)
	} else if slices.ContainsFunc(w.Groups, func(g *space.Group) bool { return g.Resource == target.Resource && g.Manager != "" }) {
		filter += " | select(.managedFields == null)"
	}
	line, batch := ".name", "kubectl delete --wait=false"+scope
	if remedy.IsEverywhere {
		line, batch = `"\(.name) --namespace=\(.namespace)"`, "-L 1 kubectl delete --wait=false"
	}
	w.add(start+" Then list the objects, and take out of the list those that are needed.",
		fmt.Sprintf("kubectl get%s --show-managed-fields --output json %s | jq --raw-output%s %s > to-delete.txt",
			scope, resource, variable, word(filter+" | "+line)))
	w.add("Delete them. Go on only when the second command lists none: an object with a finalizer stays until its "+
		"controller, or you, take that off.",
		fmt.Sprintf("xargs -r %s %s < to-delete.txt", batch, resource),
		fmt.Sprintf("xargs -r %s %s < to-delete.txt", strings.Replace(batch, "delete --wait=false", "get --ignore-not-found", 1), resource))
}
