package main

import (
	"encoding/json"
	"reflect"
	"sync"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
	"github.com/etcd-forensics/etcd-forensics/internal/output/render"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

type (
	timelineListing = render.Listing[report.TimelineRow, report.TimelineSummary]
	entryListing    = render.Listing[report.EntryRow, report.LogSummary]
	recordListing   = render.Listing[report.RecordRow, report.LogSummary]
	keyListing      = render.Listing[report.KeyValue, report.GetSummary]
)

var documents = map[string]reflect.Type{
	"usage":   reflect.TypeFor[report.Space](),
	"compare": reflect.TypeFor[report.Comparison](), "verify": reflect.TypeFor[report.Verification](),
	"inspect": reflect.TypeFor[report.Inspection](), "diff": reflect.TypeFor[report.Diff](),
	"election": reflect.TypeFor[report.Election](), "recover": reflect.TypeFor[report.Recovery](),
	"timeline": reflect.TypeFor[timelineListing](), "wal": reflect.TypeFor[entryListing](),
	"wal-records": reflect.TypeFor[recordListing](), "get": reflect.TypeFor[keyListing](),
	"undelete": reflect.TypeFor[report.Undeletion](), "backups": reflect.TypeFor[report.Backups](),
}

func schemaPath(name string) string { return "../../docs/schemas/" + name + ".json" }

func schemaOf(t *testing.T, name string) string {
	schema, err := jsonschema.ForType(documents[name],
		&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
			reflect.TypeFor[kube.Node](): {Types: []string{"object", "array", "string", "number", "boolean"}},
			reflect.TypeFor[[]report.Operation](): {
				Type: "array", Items: &jsonschema.Schema{Type: "object", Description: "a nested operation"},
			},
		}})
	check(t, err)
	tighten(schema)
	schema.Schema, schema.Title = "https://json-schema.org/draft/2020-12/schema", "etcd-forensics "+name
	encoded, err := json.MarshalIndent(schema, "", " ")
	check(t, err)
	return string(encoded) + "\n"
}

// tighten states our own rules: lists are never null, and later releases may add fields.
func tighten(schema *jsonschema.Schema) {
	if schema == nil {
		return
	}
	schema.AdditionalProperties = nil
	if schema.Items != nil {
		schema.Type, schema.Types = "array", nil
	}
	tighten(schema.Items)
	for _, property := range schema.Properties {
		tighten(property)
	}
}

var resolvedSchemas sync.Map

func validate(t *testing.T, name, document string) {
	t.Helper()
	cached, _ := resolvedSchemas.Load(name)
	resolved, ok := cached.(*jsonschema.Resolved)
	if !ok {
		var schema jsonschema.Schema
		err := json.Unmarshal(read(t, schemaPath(name)), &schema)
		check(t, err)
		resolved, err = schema.Resolve(nil)
		check(t, err)
		resolvedSchemas.Store(name, resolved)
	}
	var instance any
	check(t, json.Unmarshal([]byte(document), &instance))
	if err := resolved.Validate(instance); err != nil {
		t.Errorf("the output breaks its schema: %.600v", err)
	}
}

func TestSchemas(t *testing.T) {
	for name := range documents {
		golden(t, schemaPath(name), schemaOf(t, name))
	}
	folder := fixtures.Unpack(t, "kubernetes-lost-write")
	for name, arguments := range map[string][]string{
		"diff": {"diff", folder, "--show-values"}, "recover": {"recover", folder},
		"timeline": {"timeline", folder, "--show-values"},
		"wal":      {"wal", folder + "/m2"}, "wal-records": {"wal", folder + "/m2", "--records"},
		"get": {"get", folder + "/m1", "/registry/", "--prefix"},
	} {
		validate(t, name, invoke(t, append(arguments, "--format", "json")...).out)
	}
}
