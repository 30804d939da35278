// Package kube decodes the objects that Kubernetes stores in etcd, and finds the fields in which
// two of them differ.
//
// Protobuf is decoded with a generated table of all built-in kinds (see gen). A field that the
// table lacks appears under its number, so that it cannot make two values look equal.
//
// An [Object] is a decoded value in any [Encoding], and its tree of [Node] values is what kubectl
// would print as JSON. An encrypted value is only recognised: package encryption opens it. So is one that
// is nested beyond the limits in nesting.go, which is shown as bytes.
//
// [ParseKey] says which object a key stands for, [StampsOf] reads an object's times, and [NewManifest] makes
// it ready to be created again.
//
// # Secrets
//
// [Decode] and [Changes] hide nothing. Whatever is printed must come from [Show] or [ShowChanges],
// which keep these rules unless Secrets are asked for:
//
//   - A value counts as a Secret if either its kind or its key says so, under any key prefix.
//   - A Secret is intact if it is laid out exactly as kube-apiserver writes one. It then shows its
//     metadata and the names in its data, but no value of its data or of its annotations.
//   - Any other Secret shows no bytes, no fields and no field names.
package kube
