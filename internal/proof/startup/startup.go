package startup

import (
	"cmp"
	"context"

	"github.com/etcd-forensics/etcd-forensics/internal/etcd/boot"
	"github.com/etcd-forensics/etcd-forensics/internal/etcd/release"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
)

// Question says what to foresee.
type Question struct {
	// Release is the one to start. If it is zero, it is the line that wrote the files.
	Release release.Version
	// IsQuick passes over the pages of a db in which no damage was found, and over other lines.
	IsQuick bool
}

// Outlook is the answer for one member.
type Outlook struct {
	Forecast
	// Older and Newer are the lines before and after, if no release was named and this one starts.
	Older, Newer *Forecast
}

// Foresee answers the question. It reads the member's files again only where they are damaged, but for the
// headers of the db's pages. The answer is void if ctx has ended.
func Foresee(ctx context.Context, m *member.Member, standing Standing, question Question) Outlook {
	r := newRehearsal(ctx, m, standing, question)
	if question.Release.Line != release.Unknown {
		return Outlook{Forecast: r.forecast(question.Release)}
	}
	line := cmp.Or(r.written, standing.Line)
	outlook := Outlook{Forecast: r.forecast(wholeLine(line))}
	if question.IsQuick || !outlook.Starts() || m.Log == nil || r.written == release.Unknown {
		return outlook
	}
	if line > release.Oldest {
		outlook.Older = new(r.forecast(wholeLine(line - 1)))
	}
	if line < release.Newest {
		outlook.Newer = new(r.forecast(wholeLine(line.Next())))
	}
	return outlook
}

func wholeLine(line release.Line) release.Version {
	return release.Version{Line: line, Patch: release.AnyPatch}
}

// rehearsal is the starts of one member, with what they share.
type rehearsal struct {
	*member.Member
	Question
	ctx      context.Context
	standing Standing
	// written is the line that last wrote the files.
	written release.Line

	logs     map[bool]boot.Log
	opened   map[dbStep]boot.Result
	restored map[dbStep]boot.Result
}

func newRehearsal(ctx context.Context, m *member.Member, standing Standing, question Question) *rehearsal {
	r := &rehearsal{
		Member: m, Question: question, ctx: ctx, standing: standing, written: m.Release(),
		logs: map[bool]boot.Log{}, opened: map[dbStep]boot.Result{}, restored: map[dbStep]boot.Result{},
	}
	// The log can know of an upgrade that a stale db does not.
	for _, event := range m.Events {
		if event.Kind == member.VersionSet && event.Index > m.Applied() && m.OwnLog() != nil {
			r.written = release.Parse(event.Version)
		}
	}
	if newest := m.NewestSnap(); newest != nil && newest.Index > m.Applied() {
		r.written = max(r.written, release.Parse(newest.ClusterVersion))
	}
	return r
}

func (r *rehearsal) forecast(v release.Version) Forecast {
	variants := v.Variants()
	if v.Line == release.Unknown {
		// Older lines are too rare to make every answer depend on them.
		variants = nil
		for line := release.PlainLog.Last; line <= release.Newest; line++ {
			variants = append(variants, wholeLine(line).Variants()...)
		}
	}
	f := Forecast{Version: v}
	for _, variant := range variants {
		found := r.meet(variant)
		if n := len(f.Cases); n == 0 || f.Cases[n-1].Obstacle != found {
			f.Cases = append(f.Cases, Case{From: variant, Obstacle: found})
		}
	}
	for i := range f.Cases {
		c, next := &f.Cases[i], release.Version{}
		if i+1 < len(f.Cases) {
			next = f.Cases[i+1].From
		}
		if c.Releases = c.From.Until(next); v.Patch != release.AnyPatch {
			c.Releases = v.String()
		}
	}
	return f
}

// start is one start of one release.
type start struct {
	*rehearsal
	version release.Version
	// snapshot is where it resumes, and index the consistent index of the db that it then has.
	snapshot boot.Snapshot
	index    uint64
	replay   boot.Replay
	// hasRecord is set if it took the snapshot from a record of the WAL.
	hasRecord bool
}

// meet returns the first fatal obstacle, or else the first.
func (r *rehearsal) meet(v release.Version) Obstacle {
	s := &start{rehearsal: r, version: v}
	steps := []func() Obstacle{s.openDB}
	switch {
	case r.IsOfEtcd2():
		return Obstacle{Kind: OfEtcd2}
	case r.Log == nil && r.DB != nil && (r.DB.Saved || !r.LacksWAL):
		steps = []func() Obstacle{s.checksum, s.openDB, s.restoreKeys, s.snapshotVersion}
	case r.Log == nil || r.IsDataDir && !r.hasWALName():
		steps = append(steps, s.restoreKeys, func() Obstacle { return s.lacksWAL() })
	case r.DB == nil && !r.LacksDB:
		return Obstacle{Kind: OnlyWAL}
	case !r.IsDataDir && !r.LacksDB && r.isIncomplete(v):
		steps = append(steps, s.restoreKeys, func() Obstacle { return Obstacle{Kind: NotGiven} })
	default:
		steps = append(steps, s.chooseSnapshot, s.v2Content, s.reachSnapshot, s.storageVersion, s.readLog,
			s.startRaft, s.clusterVersion, s.restoreKeys, s.otherRows, s.replayV2, s.pairing, s.membership,
			s.peers, s.dbAhead)
	}
	var doubt Obstacle
	for _, step := range steps {
		found := step()
		if found.IsFatal {
			return found
		}
		if doubt = cmp.Or(doubt, found); found.Kind == BadWAL || found.Kind == BadPages && s.isAstray() {
			break // the later steps would rest on a guess
		}
	}
	return doubt
}

func (s *start) lacksWAL() Obstacle {
	if len(s.Voters()) == 1 {
		return Obstacle{Kind: LacksWAL}
	}
	return Obstacle{Kind: LacksWAL, Says: "member ... has already been bootstrapped"}
}

func fatal(kind Kind, says string, index uint64) Obstacle {
	return Obstacle{Kind: kind, IsFatal: true, Says: says, Index: index}
}

// obstacleOf returns no obstacle for a step that passes.
func obstacleOf(kind Kind, result boot.Result) Obstacle {
	if result.Fate == boot.Passes {
		return Obstacle{}
	}
	return Obstacle{Kind: kind, IsFatal: result.Fate == boot.Dies, Says: result.Says, Page: result.Page}
}
