package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

// JSON prints a document.
func JSON[D any](out io.Writer, document D) error { return writeJSON(out, document, "  ", "", "\n") }

func writeJSON[D any](out io.Writer, document D, indent, before, after string) error {
	encoded, err := encodeJSON(document, indent)
	if err == nil {
		_, err = io.WriteString(out, before+string(encoded)+after)
	}
	return err
}

// encodeJSON also escapes the characters above ASCII that a terminal would act on.
func encodeJSON[D any](document D, indent string) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(document); err != nil {
		return nil, err
	}
	safe := make([]byte, 0, buffer.Len())
	for _, r := range string(bytes.TrimSpace(buffer.Bytes())) {
		if r < 0x7f || strconv.IsPrint(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	return safe, nil
}

// Listing is the JSON form of a stream of rows R with the summary S. Stream writes it piecemeal.
type Listing[R, S any] struct {
	SchemaVersion int `json:"schema_version"`
	Rows          []R `json:"rows"`
	Summary       S   `json:"summary"`
}

// Stream writes rows as they come: as one Listing, or as JSON Lines without a summary.
type Stream[R, S any] struct {
	Out     io.Writer
	AsLines bool
	started bool
}

var listingStart = fmt.Sprintf("{\"schema_version\": %d, \"rows\": [\n", report.SchemaVersion)

// Row writes one row.
func (s *Stream[R, S]) Row(row *R) error {
	if s.AsLines {
		return writeJSON(s.Out, row, "", "", "\n")
	}
	before := ",\n"
	if !s.started {
		before, s.started = listingStart, true
	}
	return writeJSON(s.Out, row, "", before, "")
}

// End closes the listing.
func (s *Stream[R, S]) End(summary *S) error {
	if s.AsLines {
		return nil
	}
	before := "\n], \"summary\": "
	if !s.started {
		before = listingStart + before[1:]
	}
	return writeJSON(s.Out, summary, "", before, "}\n")
}
