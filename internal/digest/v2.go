package digest

// These structs are the JSON that format 2 adds after the body of format 1. They are frozen like those
// in v1.go.

type v2Proof struct {
	// CheckedFrom is the first entry that was checked, if that is before the alignment; or 0.
	CheckedFrom uint64
	// Unproved holds the entries of the alignment whose outcome is not proved.
	Unproved []v2Run
	// Faults adds to those of the v1Check, one for one.
	Faults []v2Fault
}

type v2Run struct{ First, Last uint64 }

type v2Fault struct {
	Basis, Limit string
	Earliest     int64
	Index        uint64
	Among        v2Run
	Exhausted    bool
	Witness      *v2Witness
}

type v2Witness struct {
	Index                uint64
	Key                  []byte
	IsDelete, HasGuard   bool
	Guard, SeenAt, Mod   int64
	Rival, Before, After v2Match
}

type v2Match struct {
	Index    uint64
	Revision int64
}
