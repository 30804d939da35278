package render

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

// folded tells the members that need no row of their own, if there are more than limit: of a run of backups that
// fare alike, only the ends do. kept names some that stay.
func folded(members []report.Member, kept []string, limit int) []bool {
	isAlike := func(a, b report.Member) bool {
		return a.IsBackup() && b.IsBackup() && a.DB == b.DB && walCheckText(a) == walCheckText(b)
	}
	isFolded := make([]bool, len(members))
	for i := 1; limit > 0 && len(members) > limit && i+1 < len(members); i++ {
		isFolded[i] = isAlike(members[i-1], members[i]) && isAlike(members[i], members[i+1]) && !slices.Contains(kept, members[i].Name)
	}
	return isFolded
}

func foldedMemberTable(members []report.Member, kept []string, limit int) [][]string {
	rows := memberTable(members)
	shown, leftOut := rows[:1:1], 0
	for i, isFolded := range folded(members, kept, limit) {
		switch {
		case isFolded:
			leftOut++
			continue
		case leftOut == 1:
			shown = append(shown, rows[i])
		case leftOut > 1:
			shown = append(shown, []string{fmt.Sprintf("... %d more like these", leftOut)})
		}
		shown, leftOut = append(shown, rows[i+1]), 0
	}
	return shown
}
