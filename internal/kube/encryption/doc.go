// Package encryption opens the values that kube-apiserver encrypted at rest.
//
// A stored value is "k8s:enc:PROVIDER:VERSION:NAME:" and then:
//
//	aescbc:v1     16 bytes of IV, and AES-CBC blocks with PKCS#7 padding
//	aesgcm:v1     12 bytes of nonce, and AES-GCM with the etcd key as authenticated data
//	secretbox:v1  24 bytes of nonce, and a NaCl secretbox
//	kms:v1, v2    data under a key that only the KMS can unwrap
//
// A [Keyring] pools the keys of any number of configurations, whatever resources they are meant for.
//
// Invariants:
//
//  1. What [Keyring.Open] returns is a Kubernetes object, never what a wrong key makes of the bytes.
//  2. No error holds a key, a token or any text of the files that they came from.
package encryption
