// Package wire scans protobuf messages without allocating.
//
// Generated types copy every value and silently drop fields they do not know. Evidence needs
// neither: values are large, and an unknown field must lead to "cannot tell".
//
// A [Scanner] takes fields in any order. [Number], [Bytes] and [Length] are quicker, for messages
// whose fields come in a known order. [Find] and [FindInt] pick out one field, and do not tell an
// absent field from a malformed message. No input causes a panic, and every returned slice aliases
// the message.
package wire
