package kube

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// kindEditors remove what the server or a controller sets on one kind, or leave the object out.
var kindEditors = map[string]func(*editor){
	"Pod": (*editor).pod, "Job": (*editor).job, "Service": (*editor).service, "Endpoints": (*editor).endpoints,
	"Secret": (*editor).secret, "ServiceAccount": (*editor).serviceAccount,
	"PersistentVolume": (*editor).volume, "PersistentVolumeClaim": (*editor).claim,
	"ReplicaSet": (*editor).remadeIfControlled, "ControllerRevision": (*editor).remadeIfControlled,
	"EndpointSlice": (*editor).remadeIfControlled, "ResourceClaim": (*editor).remadeIfControlled,
	"CustomResourceDefinition": (*editor).definition,
	// It is stored in a version that is no longer served, and that has the same fields.
	"APIService": func(e *editor) { e.tree.Fields["apiVersion"] = scalar("apiregistration.k8s.io/v1") },
	"Deployment": func(e *editor) { e.annotations().drop("deployment.kubernetes.io/revision") },
	"DaemonSet":  func(e *editor) { e.annotations().drop("deprecated.daemonset.template.generation") },
}

func (e *editor) annotations() *Node { return e.tree.at("metadata", "annotations") }

func (e *editor) remadeIfControlled() {
	isController := func(owner *Node) bool { return owner.at("controller").isTrue() }
	if slices.ContainsFunc(e.tree.at("metadata", "ownerReferences").items(), isController) {
		e.LeftOut = Remade
	}
}

func (e *editor) pod() {
	if phase := e.tree.at("status", "phase").text(); phase == "Succeeded" || phase == "Failed" {
		e.LeftOut = Finished
	}
	e.remadeIfControlled()
	spec := e.tree.at("spec")
	if !e.wasChosen("f:spec", "f:nodeName") {
		spec.drop("nodeName")
	}
	spec.drop("priority", "preemptionPolicy", "ephemeralContainers", "overhead")
	// Admission adds a token volume to every pod.
	isToken := func(n *Node) bool {
		name := n.at("name").text()
		return strings.HasPrefix(name, "kube-api-access-") || strings.HasPrefix(name, spec.at("serviceAccountName").text()+"-token-")
	}
	lists := []*Node{spec.at("volumes")}
	for _, container := range slices.Concat(spec.at("containers").items(), spec.at("initContainers").items()) {
		lists = append(lists, container.at("volumeMounts"))
	}
	for _, list := range lists {
		if list != nil {
			list.Items = slices.DeleteFunc(list.Items, isToken)
		}
	}
}

func (e *editor) job() {
	isOver := func(c *Node) bool {
		// The deletion of a namespace takes a Job's pods first, which can make it fail.
		at, _ := time.Parse(time.RFC3339, c.at("lastTransitionTime").text())
		hasFailed := c.at("type").text() == "Failed" && (e.world.Doomed.IsZero() || at.Before(e.world.Doomed))
		return (hasFailed || c.at("type").text() == "Complete") && c.at("status").text() == "True"
	}
	if slices.ContainsFunc(e.tree.at("status", "conditions").items(), isOver) {
		e.LeftOut = Finished
	}
	e.remadeIfControlled()
	spec := e.tree.at("spec")
	if !spec.at("manualSelector").isTrue() {
		spec.drop("selector")
		for _, labels := range []*Node{e.tree.at("metadata", "labels"), spec.at("template", "metadata", "labels")} {
			labels.drop("controller-uid", "batch.kubernetes.io/controller-uid")
		}
	}
}

func (e *editor) service() {
	spec := e.tree.at("spec")
	if address := spec.at("clusterIP").text(); address != "None" {
		if address != "" && e.wasChosen("f:spec", "f:clusterIP") {
			e.Edits = append(e.Edits, AddressDropped)
		}
		spec.drop("clusterIP", "clusterIPs")
	}
	if !e.wasChosen("f:spec", "f:healthCheckNodePort") {
		spec.drop("healthCheckNodePort")
	}
	for _, port := range spec.at("ports").items() {
		if number := port.at("port"); number != nil {
			item := fmt.Sprintf(`k:{"port":%s,"protocol":%q}`, number.Scalar, port.at("protocol").text())
			if !e.wasChosen("f:spec", "f:ports", item, "f:nodePort") {
				port.drop("nodePort")
			}
		}
	}
}

// wasChosen reports whether a client set a field. What the server allocates has no manager.
func (e *editor) wasChosen(path ...string) bool {
	return slices.ContainsFunc(e.tree.at("metadata", "managedFields").items(), func(entry *Node) bool {
		return entry.at("fieldsV1").at(path...) != nil
	})
}

// endpoints are the user's own only if their Service has no selector.
func (e *editor) endpoints() {
	ref, _ := ParseKey(e.key)
	key := KeyBeside(e.key, "services/specs", ref.Namespace, ref.Name)
	hasSelector := func(service *Object) bool { return service != nil && service.Tree.at("spec", "selector") != nil }
	isManaged := e.tree.at("metadata", "labels", "endpoints.kubernetes.io/managed-by") != nil
	if isManaged || hasSelector(e.world.Deleted(key)) || hasSelector(e.world.Live(key)) {
		e.LeftOut = Remade
	}
}

// secret drops the token of a service account, which names the account's old UID. A controller fills in a new one.
func (e *editor) secret() {
	if e.tree.at("type").text() == "kubernetes.io/service-account-token" {
		e.tree.drop("data")
		e.annotations().drop("kubernetes.io/service-account.uid")
		e.Edits = append(e.Edits, TokenDropped)
	}
}

func (e *editor) serviceAccount() {
	if e.tree.at("metadata", "name").text() != "default" {
		return
	}
	e.LeftOut = Remade
	if e.annotations() != nil || e.tree.at("imagePullSecrets") != nil || e.tree.at("automountServiceAccountToken") != nil {
		e.Edits = append(e.Edits, SettingsDropped)
	}
}

func (e *editor) dropBinding() {
	e.annotations().drop("pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller")
}

func (e *editor) volume() {
	e.dropBinding()
	e.tree.at("spec", "claimRef").drop("uid", "resourceVersion")
}

func (e *editor) claim() {
	e.dropBinding()
	name := e.tree.at("spec", "volumeName").text()
	switch key := KeyBeside(e.key, "persistentvolumes", "", name); {
	case name == "" || e.world.Deleted(key) != nil:
	case e.world.Live(key) != nil:
		e.Edits = append(e.Edits, VolumeReleased)
	default:
		e.tree.at("spec").drop("volumeName")
		e.annotations().drop("volume.kubernetes.io/selected-node")
		e.Edits = append(e.Edits, VolumeGone)
	}
}
