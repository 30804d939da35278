// Package prose has the small pieces of English that findings and reports share.
//
// Its functions only format. They neither escape nor redact, so a name from the evidence must pass
// through package redact first. Counts are grouped by thousands; indexes and revisions are not, so
// that they can be typed back.
package prose
