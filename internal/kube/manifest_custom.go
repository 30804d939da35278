package kube

import (
	"slices"
	"strings"
)

// definition turns a CustomResourceDefinition from v1beta1, in which it is stored and no longer served, into v1.
func (e *editor) definition() {
	spec := e.tree.at("spec")
	if e.tree.at("apiVersion").text() != "apiextensions.k8s.io/v1beta1" || spec == nil || spec.Fields == nil {
		return
	}
	e.tree.Fields["apiVersion"] = scalar("apiextensions.k8s.io/v1")
	if len(spec.at("versions").items()) == 0 {
		only := objectOf("name", scalar(spec.at("version").text()))
		only.Fields["served"], only.Fields["storage"] = scalar(true), scalar(true)
		spec.Fields["versions"] = &Node{Items: []*Node{only}}
	}
	// In v1beta1, what all versions have alike stands once.
	shared := map[string]string{
		"validation": "schema", "subresources": "subresources",
		"additionalPrinterColumns": "additionalPrinterColumns", "selectableFields": "selectableFields",
	}
	for _, version := range spec.at("versions").items() {
		for from, to := range shared {
			version.setIfAbsent(to, spec.at(from))
		}
		for _, column := range version.at("additionalPrinterColumns").items() {
			column.setIfAbsent("jsonPath", column.at("JSONPath"))
			column.drop("JSONPath")
		}
		// v1 needs a schema, and keeps unknown fields only where that says so.
		isOpen := version.at("schema") == nil || spec.at("preserveUnknownFields").isTrue()
		version.setIfAbsent("schema", objectOf("openAPIV3Schema", objectOf("type", scalar("object"))))
		if isOpen {
			version.at("schema", "openAPIV3Schema").setIfAbsent("x-kubernetes-preserve-unknown-fields", scalar(true))
		}
	}
	for name := range shared {
		spec.drop(name)
	}
	spec.drop("version", "preserveUnknownFields")
	conversion := spec.at("conversion")
	if config := conversion.at("webhookClientConfig"); config != nil {
		conversion.setIfAbsent("webhook", objectOf("clientConfig", config))
		conversion.at("webhook").setIfAbsent("conversionReviewVersions", conversion.at("conversionReviewVersions"))
	}
	conversion.drop("webhookClientConfig", "conversionReviewVersions")
}

// custom looks up the definition of a custom resource.
func (e *editor) custom() {
	ref, _ := ParseKey(e.key)
	if ref.Group == "" {
		return
	}
	key := KeyBeside(e.key, "apiextensions.k8s.io/customresourcedefinitions", "", ref.Resource+"."+ref.Group)
	definition := e.world.Live(key)
	if definition == nil {
		if definition = e.world.Deleted(key); definition == nil {
			e.Edits = append(e.Edits, DefinitionGone)
			return
		}
		e.Edits = append(e.Edits, DefinitionNew)
	}
	_, name, _ := strings.Cut(e.tree.at("apiVersion").text(), "/")
	spec := definition.Tree.at("spec")
	e.keepsStatus = spec.at("subresources", "status") == nil && !slices.ContainsFunc(spec.at("versions").items(), func(v *Node) bool {
		return v.at("name").text() == name && v.at("subresources", "status") != nil
	})
}

func objectOf(name string, field *Node) *Node { return &Node{Fields: map[string]*Node{name: field}} }

func (n *Node) setIfAbsent(name string, field *Node) {
	if n != nil && n.Fields != nil && n.Fields[name] == nil && field != nil {
		n.Fields[name] = field
	}
}

func (n *Node) isTrue() bool { return n != nil && string(n.Scalar) == "true" }
