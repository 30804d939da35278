package evidence

import (
	"fmt"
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
	nameApart(unnamed, 0)
	for _, member := range unnamed {
		base := member.Name
		for copies := 2; taken[member.Name]; copies++ {
			member.Name = fmt.Sprintf("%s#%d", base, copies)
		}
		taken[member.Name] = true
	}
	return nil
}

// nameApart names members after one element of their place: the last if up is 0, the one before it
// if up is 1, and so on. Members that share that element are told apart further up.
func nameApart(members []*Files, up int) {
	groups := map[string][]*Files{}
	for _, member := range members {
		element := ""
		if at := len(member.place) - 1 - up; at >= 0 {
			element = member.place[at]
		}
		if member.Digest != nil && up == 0 && element != ".digest" {
			element = strings.TrimSuffix(element, ".digest")
		}
		groups[element] = append(groups[element], member)
	}
	for element, group := range groups {
		same := !slices.ContainsFunc(group, func(m *Files) bool { return !slices.Equal(m.place, group[0].place) })
		for _, member := range group {
			if element != "" && (same || up == 0) {
				member.Name = element
			}
		}
		if !same && element != "" {
			nameApart(group, up+1)
		}
	}
	for _, member := range members {
		if member.Name == "" {
			member.Name = "member"
		}
	}
}
