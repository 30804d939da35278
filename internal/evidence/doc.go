// Package evidence turns command-line arguments into members' files, opened read-only.
//
// Files are recognised by content, at any depth and inside archives. Nothing is ever created
// beside them. Archives are unpacked into anonymous scratch files: no entry's name reaches the
// file system, so none can escape and no link is followed.
//
// # Terms
//
// A [Set] is the evidence of one command, and [Files] that of one member. A place is a file's path,
// element by element, in which an archive counts as a folder. A part is a data folder, a WAL folder,
// or a lone db or digest. [Open] searches each argument for files (search.go, archive.go, sniff.go),
// groups them into parts, pairs the parts into members (group.go) and names those (name.go).
//
// # Invariants
//
//   - A [File] cannot be written. On Linux its access time stays too, if the user may ask for that.
//   - Evidence that cannot be read is a [Problem], and the rest is still used.
//   - A broken archive yields only files that no member can be blamed for (transfer.go).
//   - A WAL that could belong to several dbs is an error, never a guess.
//   - The members of a Set have distinct names.
//   - No error names a flag: [LimitError] and [ScratchError] let a caller say which one would help.
package evidence
