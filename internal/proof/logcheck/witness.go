package logcheck

// Witness is a few facts that contradict each other, and that one can look up.
type Witness struct {
	// Unfit is an entry that fits no way to the db. It is set if no fault was found that explains the db.
	Unfit Entry
}
