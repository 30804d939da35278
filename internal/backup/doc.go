// Package backup judges a series of backups.
//
// The members that have a log are the witnesses, and stay in memory. The backups are read a few at a time
// (survey.go). Each is held against the witnesses (judge.go), and against the one before it (succession.go). What is
// kept of it is a [Backup], a few hundred bytes. order.go finds the order of history, neighbours.go revises the
// judgements along it, and choice.go finds the backup to restore.
//
// # Invariants
//
//  1. A backup is [Good] only if a log vouches for all of it, and [Bad] only if it is damaged or a log convicts it.
//     Backups that disagree with each other convict nobody.
//  2. Every file that was meant as a backup has a row.
//  3. Time and memory are in step with the number of backups, and memory with the size of a few.
package backup
