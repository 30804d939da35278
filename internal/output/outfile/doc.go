// Package outfile writes a file so that it appears whole or not at all, readable by its owner only.
//
// [Create] starts a temporary file beside the target, [File.Commit] gives it the target's name, and
// [File.Discard] removes whatever is left. A device or a pipe is written directly. No path inside the
// evidence is ever written, not even through a link.
package outfile
