// Package render prints the documents of package report as text, JSON, Markdown and HTML.
//
// [Text] prints a whole document for a terminal, and [Rows] a listing row by row. [JSON] and [Stream]
// do the same for programs. [Markdown] and [HTML] print a report.FullReport.
//
// Invariants:
//
//  1. It adds no facts and hides none: a document is already redacted.
//  2. Text from the evidence stays text. It never becomes a terminal control, table syntax or markup.
//  3. An HTML report is one file, and makes no request.
package render
