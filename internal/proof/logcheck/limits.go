package logcheck

import "github.com/etcd-forensics/etcd-forensics/internal/proof/rewind"

// limits bound the searches. One that is reached ends a search, and the result says so: by a Gap, or
// by a location that is proof.NotSearched. Tests lower them, to see both sides of each.
type limits struct {
	// replays is how many entries the search for a compacted fault may apply, besides replaysPerEntry
	// for each entry of the log. It is about two seconds of work. It also bounds the walks that try to
	// clear a member.
	replays, replaysPerEntry int64
	// shortRepeat is the longest run of writes that is tried as applied twice before runs of skipped
	// writes are. A restart repeats what one backend commit held, which is mostly little.
	shortRepeat int
	// unstored is how many keys may lack their last write, for that to count as an explanation.
	unstored int

	// repeatReach is how many entries back a repeated run may begin. etcd commits its backend, and so
	// saves the applied index, at least every 10,000 operations.
	repeatReach uint64
	// runs is how many repeated runs, and how many skipped ones, are followed. Only identical writes
	// give more than one.
	runs int
	// nearBefore and nearAfter are how far from a later fault its explanation is looked for first.
	// The first fault always gets the whole search.
	nearBefore, nearAfter uint64
	// fruitlessSearches is how often the whole search may fail before later faults go without it.
	// Each costs a pass over the log.
	fruitlessSearches int
	// unexplained is how many revisions no entry may account for, besides one in a hundred, before
	// the walk stops.
	unexplained int64

	// rewalks is how many guesses are taken back, at the cost of one walk each.
	rewalks int

	// anchors is how many places are tried at which a purged log may meet the db, and holders how many
	// revisions with the same put are candidates for one entry.
	anchors, holders int
	// points is how many a backward search may visit. Each is held in memory.
	points int
	// samples is how many matches, at each of three places in a walk, are tested for being the only one possible.
	samples int
	// coincidences is how many logged requests may each have been sent before the log starts as well,
	// as when clients retry across an election. Up to there, a fault that assumes otherwise is a Gap.
	coincidences int64

	// rewound is how many entries before the compaction point are checked without a known start, and
	// rewind bounds that search.
	rewound uint64
	rewind  rewind.Limits

	// forcedCut is how many entries that --force-new-cluster cut from the log are put back on trial.
	forcedCut int
	// faults is how many faults are kept. All are counted.
	faults int
}

var defaultLimits = limits{
	replays: 2_000_000, replaysPerEntry: 8, shortRepeat: 4, unstored: 16,
	repeatReach: 10_000, runs: 256, nearBefore: 64, nearAfter: 4096, fruitlessSearches: 2, unexplained: 40,
	rewalks: 32,
	anchors: 8, holders: 4, points: 250_000, samples: 64, coincidences: 2,
	rewound: 1_000_000, rewind: rewind.Limits{
		Moves: 4_000_000, MovesPerEntry: 64, Terms: 2_000_000, OwnFacts: 16, Near: 256, Repeat: 4, Courses: 8, Faults: 3,
	},
	forcedCut: 64, faults: 16,
}
