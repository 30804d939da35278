// Package redact decides what of the evidence may be shown, and makes it safe to print.
//
// It works by allow-list: reports are built from numbers, fixed wording, and the strings that pass
// through a Policy. Values reach a report only under ShowValues, and passwords and tokens are never
// decoded at all.
//
// An alias stands for a name or for one segment of a key. Within one [Policy] a name always gets the
// same alias, and different names get different ones. A [Secret] is the user's key file, which keys
// aliases and fingerprints; it has nothing to do with Kubernetes Secrets, which package kube hides.
// Text is printable if it holds nothing that a terminal would act on, and [Typed] turns a printed key
// back into its bytes.
package redact
