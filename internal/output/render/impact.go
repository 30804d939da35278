package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

// impactTexts gives a sentence to each of the namespaces with the most, and one to all churn.
func impactTexts(impact []report.Impact) (texts []string) {
	const mostNamespaces = 8
	var namespaces []string
	byNamespace, churn := map[string][]report.Impact{}, []report.Impact{}
	for _, row := range impact {
		if row.IsChurn {
			churn = append(churn, row)
			continue
		}
		if byNamespace[row.Namespace] == nil {
			namespaces = append(namespaces, row.Namespace)
		}
		byNamespace[row.Namespace] = append(byNamespace[row.Namespace], row)
	}
	slices.SortStableFunc(namespaces, func(a, b string) int { return totalOf(byNamespace[b]) - totalOf(byNamespace[a]) })
	for _, namespace := range namespaces[:min(len(namespaces), mostNamespaces)] {
		place := "In " + namespace
		if namespace == "" {
			place = "Cluster-wide"
		}
		texts = append(texts, place+": "+kindsText(byNamespace[namespace])+".")
	}
	if more := len(namespaces) - mostNamespaces; more > 0 {
		texts = append(texts, "And objects in "+prose.Count(more, "more namespace")+"; the JSON has all.")
	}
	if len(churn) > 0 {
		texts = append(texts, "Churn, which needs no repair: "+kindsText(churn)+".")
	}
	return texts
}

func totalOf(rows []report.Impact) (total int) {
	for _, row := range rows {
		total += row.Count
	}
	return total
}

// kindsText returns "2 ConfigMap, 1 Deployment", whatever the namespaces. Kinds are spelled as kubectl takes them.
func kindsText(rows []report.Impact) string {
	var kinds, texts []string
	counts := map[string]int{}
	for _, row := range rows {
		if counts[row.Kind] == 0 {
			kinds = append(kinds, row.Kind)
		}
		counts[row.Kind] += row.Count
	}
	for _, kind := range kinds {
		texts = append(texts, fmt.Sprint(counts[kind], " ", kind))
	}
	return strings.Join(texts, ", ")
}
