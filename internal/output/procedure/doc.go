// Package procedure words a course of recovery as steps to follow. Each distribution has one file.
//
// Invariants:
//
//  1. Text from the evidence or the user passes through the redaction policy, and is one word in a command:
//     it is quoted, and cannot be taken for a flag.
//  2. What no file records is a placeholder in capitals, never a guess.
//  3. Every bad member is removed before any is added, because most releases refuse to add one while
//     another is down.
package procedure
