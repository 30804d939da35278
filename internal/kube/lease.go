package kube

import (
	"bytes"
	"strings"
)

// IsLeaseKey reports whether kube-apiserver would store a Lease under a key, whatever its prefix:
// PREFIX/leases/NAMESPACE/NAME. It suits a deletion, which has no value, and saves decoding other
// values. A custom resource can have such a key too, so a value needs Object.IsLease.
func IsLeaseKey(key []byte) bool {
	segments := bytes.Split(key, []byte("/"))
	if len(segments) < 3 {
		return false
	}
	tail := segments[len(segments)-3:]
	return string(tail[0]) == "leases" && len(tail[1]) > 0 && len(tail[2]) > 0
}

// IsLease reports whether the object is a coordination.k8s.io Lease, whatever its key. o may be nil.
func (o *Object) IsLease() bool {
	return o != nil && o.Kind == "Lease" && strings.HasPrefix(o.Tree.at("apiVersion").text(), "coordination.k8s.io/")
}

// LeaseHolder returns a Lease's holderIdentity. It is "" if the Lease was released, and for any
// other object. o may be nil.
func (o *Object) LeaseHolder() string {
	if !o.IsLease() {
		return ""
	}
	return o.Tree.at("spec", "holderIdentity").text()
}
