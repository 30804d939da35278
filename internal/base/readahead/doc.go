// Package readahead reads a file through one buffer that follows the access pattern: large reads
// while the caller moves steadily forwards or backwards, small ones while it jumps.
//
// Files are never mapped, because a truncated or failing file would kill the process.
//
// A [Reader] holds one range of the file, so a slice that it returns lasts only until the next is
// asked for. It never reads outside the size that it was given, and an unreadable byte fails only the
// slices that contain it.
package readahead
