package report

import (
	"fmt"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/output/procedure"
	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/recovery/distribution"
)

// Distribution is whose procedure the steps follow, and why.
type Distribution struct {
	Name   distribution.Name `json:"name"`
	Reason string            `json:"reason"`
}

var signWords = map[distribution.SignKind]string{
	distribution.PeerURL: "peer URLs of the form %s", distribution.Key: "the key %s",
	distribution.KeyPrefix: "keys that start with %s", distribution.NodeAnnotation: "the Node annotations %s*",
	distribution.Path: "%s in a path",
}

func distributionOf(found distribution.Found) Distribution {
	var signs, titles []string
	for _, sign := range found.Signs {
		signs = append(signs, fmt.Sprintf(signWords[sign.Kind], sign.Pattern))
	}
	for _, name := range found.Candidates() {
		titles = append(titles, procedure.Title(name))
	}
	why := ""
	switch {
	case found.IsChosen && len(signs) > 0 && !slices.Contains(found.Candidates(), found.Name):
		why = fmt.Sprintf(", as chosen, although there are signs of %s: %s.", prose.And(titles), prose.And(signs))
	case found.IsChosen:
		why = ", as chosen."
	case len(signs) == 0:
		why = ": there is no sign of another. --distribution chooses one."
	case found.IsExternal:
		why = fmt.Sprintf(": %s stores data here, by %s, but seems not to manage this etcd. If it does, "+
			"use --distribution.", prose.Or(titles), prose.And(signs))
	case len(titles) > 1:
		why = fmt.Sprintf(", because there are signs of %s: %s. Choose with --distribution.",
			prose.And(titles), prose.And(signs))
	default:
		why = ", recognised by " + prose.And(signs) + ". --distribution chooses another."
	}
	return Distribution{Name: found.Name, Reason: "The steps are for " + procedure.Title(found.Name) + why}
}
