package compare_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
)

// tally counts judgements by kind of evidence, and those of faulty views also by fault.
type tally struct {
	mu                  sync.Mutex
	byEvidence, byFault table
}

// table has a row for each label, in which tabs part the columns.
type table map[string]*row

type row struct {
	grades          map[grade]int
	logged, checked uint64
}

func newTally() *tally { return &tally{byEvidence: table{}, byFault: table{}} }

func (t *tally) add(v view, j judgement) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byEvidence.add(fmt.Sprintf("%s\t%s\t%s", v.plan.Style, v.place(), v.name), j)
	if v.faulty() != nil {
		t.byFault.add(fmt.Sprintf("%s\t%s", v.plan.Style, v.plan.Fault), j)
	}
}

func (t *tally) String() string { return t.byEvidence.String() + "\n" + t.byFault.String() }

func (t table) add(label string, j judgement) {
	if t[label] == nil {
		t[label] = &row{grades: map[grade]int{}}
	}
	t[label].grades[j.grade]++
	t[label].logged += j.logged
	t[label].checked += j.checked
}

func (t table) String() string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, label := range slices.Sorted(maps.Keys(t)) {
		_, _ = fmt.Fprintf(columns, "%s\t%s\n", label, t[label])
	}
	_ = columns.Flush() // a Builder cannot fail
	return text.String()
}

func (r *row) String() string {
	var counts []string
	for _, g := range slices.Sorted(maps.Keys(r.grades)) {
		counts = append(counts, fmt.Sprintf("%d %s", r.grades[g], g))
	}
	text := strings.Join(counts, ", ")
	if r.logged > 0 {
		text += fmt.Sprintf("; checked %d of %d entries (%d%%)", r.checked, r.logged, 100*r.checked/r.logged)
	}
	return text
}
