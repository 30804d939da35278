// Package report builds the documents that commands print, one function for each. A function takes
// the incident.Incident, the answer of a query, and [Options]. It draws no conclusion.
//
// Invariants:
//
//  1. The JSON form of a document is a promise: fields are added, never renamed or removed.
//  2. Lists are empty and never nil, and what is unknown is nil and never 0.
//  3. Redaction happens here and nowhere later. Every string of the evidence enters a document through
//     the redact.Policy, and values enter only through view.value. Only the files of export.go hold raw values.
package report
