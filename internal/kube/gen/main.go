// Command gen writes the table with which package kube decodes Kubernetes protobuf.
//
// It is a module of its own, so that the tool does not link Kubernetes: its generated types would
// triple the binary, and they drop unknown fields. Run it with `make kube-table`.
package main

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"log"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	extensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	aggregator "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
)

type field struct {
	Name   string `json:"n,omitempty"` // empty if inlined
	Type   string `json:"t"`
	Shape  string `json:"s,omitempty"` // list or map
	IsOmit bool   `json:"o,omitempty"` // a zero value is not shown
}

type table struct {
	Kinds     map[string]string           `json:"kinds"`
	Messages  map[string]map[string]field `json:"messages"`
	Resources []string                    `json:"resources"`
}

// special lists the types that have a JSON form of their own.
var special = map[string]string{
	"Time": "time", "MicroTime": "time", "Duration": "duration", "Quantity": "quantity", "IntOrString": "intorstring",
	"FieldsV1": "json", "RawExtension": "json", "JSON": "json",
}

func main() {
	if err := write(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func write(path string) error {
	all := runtime.NewScheme()
	if err := errors.Join(
		scheme.AddToScheme(all), extensions.AddToScheme(all), aggregator.AddToScheme(all),
	); err != nil {
		return err
	}
	t := table{Kinds: map[string]string{}, Messages: map[string]map[string]field{}}
	for kind, goType := range all.AllKnownTypes() {
		if _, stored := goType.FieldByName("ObjectMeta"); stored {
			plural, _ := meta.UnsafeGuessKindToResource(kind)
			t.Kinds[kind.GroupVersion().String()+" "+kind.Kind] = t.describe(goType)
			t.Resources = append(t.Resources, plural.Resource)
		}
	}
	slices.Sort(t.Resources)
	t.Resources = slices.Compact(t.Resources)
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	packed := gzip.NewWriter(file)
	return errors.Join(json.NewEncoder(packed).Encode(t), packed.Close(), file.Close())
}

func (t *table) describe(goType reflect.Type) string {
	switch goType.Kind() {
	case reflect.Pointer:
		return t.describe(goType.Elem())
	case reflect.String, reflect.Bool, reflect.Float64:
		return goType.Kind().String()
	case reflect.Slice:
		if goType.Elem().Kind() == reflect.Uint8 {
			return "bytes"
		}
		return "strings"
	case reflect.Struct:
	default:
		return "int"
	}
	if name, ok := special[goType.Name()]; ok {
		return name
	}
	name := strings.TrimPrefix(goType.PkgPath(), "k8s.io/") + "." + goType.Name()
	if t.Messages[name] == nil {
		t.Messages[name] = map[string]field{}
		for member := range goType.Fields() {
			t.describeField(name, member)
		}
	}
	return name
}

func (t *table) describeField(message string, member reflect.StructField) {
	tag := strings.Split(member.Tag.Get("protobuf"), ",")
	if len(tag) < 2 {
		return
	}
	if _, err := strconv.Atoi(tag[1]); err != nil {
		return
	}
	name, options, _ := strings.Cut(member.Tag.Get("json"), ",")
	if name == "" && !member.Anonymous {
		name = member.Name
	}
	goType := member.Type
	f := field{Name: name, IsOmit: goType.Kind() != reflect.Pointer && strings.Contains(options, "omit")}
	if goType.Kind() == reflect.Map {
		f.Shape, goType = "map", goType.Elem()
	} else if goType.Kind() == reflect.Slice && goType.Elem().Kind() != reflect.Uint8 {
		f.Shape, goType = "list", goType.Elem()
	}
	f.Type = t.describe(goType)
	t.Messages[message][tag[1]] = f
}
