package release

// HashAnswer is a set of the ways in which a running member may answer
// `etcdctl endpoint hashkv --rev`.
type HashAnswer uint8

// The answers.
const (
	// HashComputed is a hash of the records that the db holds now.
	HashComputed HashAnswer = 1 << iota
	// HashCached is the hash that was taken during a compaction at that revision. It covers the records
	// that the compaction erased, so the db cannot reproduce it. A restart forgets it.
	HashCached
	// HashCompacted is the error "required revision has been compacted".
	HashCompacted
)

// LiveHash returns the answers that a running member of the line may give for a revision from 1 to
// its current one, given its compaction revision or 0. The set is empty if the line may lack the
// command. Only where it is exactly HashComputed can a hash from the db be promised.
func (l Line) LiveHash(revision, compacted int64) HashAnswer {
	if l.MayHave(NoHashKV) {
		return 0
	}
	if revision > compacted {
		return HashComputed
	}
	var answers HashAnswer
	if !l.Has(NoCachedCompactionHash) {
		answers |= HashCached
	}
	if revision < compacted || l.MayHave(HashKVRefusesCompactionPoint) {
		answers |= HashCompacted
	}
	if revision == compacted && !l.Has(HashKVRefusesCompactionPoint) {
		answers |= HashComputed
	}
	return answers
}
