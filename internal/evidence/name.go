package evidence

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// assignNames names each unnamed member after the last element of its path that tells it apart.
func assignNames(members []*Files) error {
	taken := map[string]bool{}
	var unnamed []*Files
	for _, member := range members {
		switch {
		case member.Name == "":
			unnamed = append(unnamed, member)
		case taken[member.Name]:
			return fmt.Errorf("the name %q is given to two members", member.Name)
		}
		taken[member.Name] = true
	}
	nameApart(unnamed, 0, nil)
	for _, member := range unnamed {
		member.Name = cmp.Or(member.Name, "member")
	}
	for _, member := range unnamed {
		// As ok.db.gz is to ok.db.
		if db := member.DB; taken[member.Name] && db != nil && strings.HasPrefix(filepath.Base(db.Container()), member.Name) {
			member.Name = filepath.Base(db.Container())
		}
		base := member.Name
		for copies := 2; taken[member.Name]; copies++ {
			member.Name = fmt.Sprintf("%s#%d", base, copies)
		}
		taken[member.Name] = true
	}
	return nil
}

// elementOf returns the last element of a member's place if up is 0, the one before it if up is 1, and so on.
func elementOf(member *Files, up int) (element string) {
	if at := len(member.place) - 1 - up; at >= 0 {
		element = member.place[at]
	}
	if member.Digest != nil && up == 0 && element != ".digest" {
		element = strings.TrimSuffix(element, ".digest")
	}
	return element
}

// step is an element that has told a group from some others.
type step struct {
	element string
	others  []*Files
}

// nameApart names members after one element of their place. Members that share it are told apart further up. If
// that name would fit others too, as mon does mon/m1 and mon/m2, the elements below it are added.
func nameApart(members []*Files, up int, below []step) {
	groups := map[string][]*Files{}
	for _, member := range members {
		groups[elementOf(member, up)] = append(groups[elementOf(member, up)], member)
	}
	suffix := ""
	for _, s := range below {
		if slices.ContainsFunc(s.others, func(m *Files) bool { return elementOf(m, up) != "" && groups[elementOf(m, up)] != nil }) {
			suffix = "/" + s.element + suffix
		}
	}
	for element, group := range groups {
		same := !slices.ContainsFunc(group, func(m *Files) bool { return !slices.Equal(m.place, group[0].place) })
		for _, member := range group {
			if element != "" && (same || up == 0) {
				member.Name = element + suffix
			}
		}
		if !same && element != "" {
			others := slices.DeleteFunc(slices.Clone(members), func(m *Files) bool { return elementOf(m, up) == element })
			nameApart(group, up+1, append(slices.Clip(below), step{element, others}))
		}
	}
}
