package backup

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/base/parallel"
	"github.com/etcd-forensics/etcd-forensics/internal/clock"
	"github.com/etcd-forensics/etcd-forensics/internal/evidence"
	"github.com/etcd-forensics/etcd-forensics/internal/incident"
	"github.com/etcd-forensics/etcd-forensics/internal/member"
	"github.com/etcd-forensics/etcd-forensics/internal/member/load"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// Options adjust Take.
type Options struct {
	// Analysis is for the witnesses.
	Analysis incident.Options
	// Key, if set, is looked up in each backup.
	Key []byte
	// OnProgress, if set, is told how many backups have been judged.
	OnProgress func(done, total int)
	// Batch is how many backups are held at a time; 0 for a number that suits their size.
	Batch int
}

type surveyor struct {
	*Survey
	Options
	set *evidence.Set
}

// Take judges the backups of a set that was opened AsBackups.
func Take(ctx context.Context, set *evidence.Set, options Options) (_ *Survey, err error) {
	s := &surveyor{Survey: &Survey{}, Options: options, set: set}
	witnesses, err := s.sortFiles()
	if err != nil {
		return nil, err
	}
	if s.Witnesses, err = incident.Analyze(ctx, &evidence.Set{Members: witnesses}, options.Analysis); err != nil {
		return nil, err
	}
	// Names mostly give the order, and then one pass is enough.
	slices.SortStableFunc(s.Backups, byName)
	if !slices.ContainsFunc(s.Backups, func(b *Backup) bool { return b.files != nil && b.Named.IsZero() }) {
		slices.SortStableFunc(s.Backups, func(a, b *Backup) int { return a.Named.Compare(b.Named) })
	}
	if err := s.readAll(ctx); err != nil {
		return nil, err
	}
	s.findClusters()
	s.Order = sortByHistory(s.Backups)
	s.numberClusters()
	if err := s.linkAll(ctx); err != nil {
		return nil, err
	}
	s.drawOnNeighbours()
	return s.Survey, s.choose(ctx)
}

// sortFiles makes a row of each backup and of each file that failed as one, and returns the witnesses.
func (s *surveyor) sortFiles() (witnesses []*evidence.Files, err error) {
	policy := s.Analysis.Policy
	for _, files := range s.set.Members {
		switch {
		case files.Digest != nil:
			return nil, errors.New(files.Path + " is a digest, which has no entries to judge a backup by; give the member's WAL")
		case len(files.WAL) > 0 || files.IsIncomplete && files.DB != nil && files.Chain == nil:
			witnesses = append(witnesses, files)
		case files.DB != nil || files.Chain != nil:
			b := &Backup{Name: policy.Name(redact.Member, files.Name), Path: files.Path, Keys: -1, files: files}
			if files.DB != nil {
				b.Path, b.Modified = files.DB.Container(), files.DB.Modified
				b.Named = clock.InName(files.DB.Name, cmp.Or(s.Analysis.Zone, time.UTC))
			}
			s.Backups = append(s.Backups, b)
		}
	}
	for _, problem := range s.set.Problems {
		s.assign(problem, witnesses)
	}
	s.nameUnread()
	if len(s.Backups) == 0 && len(s.Problems) > 0 {
		return nil, errors.New("found no backup, and cannot read all of " + s.Problems[0].Path + ": " + s.Problems[0].Cause)
	} else if len(s.Backups) == 0 {
		return nil, errors.New("there is no backup here: no saved snapshot, bare db or Gardener chain; for members alone, use compare")
	}
	return witnesses, nil
}

// assign gives a problem to the backup that it concerns, or else a row of its own unless it is a witness's.
func (s *surveyor) assign(problem evidence.Problem, witnesses []*evidence.Files) {
	concerns := func(files *evidence.Files) bool {
		return files != nil && slices.ContainsFunc(files.All(), func(f *evidence.File) bool {
			return f.Path == problem.Path || strings.HasPrefix(f.Path, problem.Path+":")
		})
	}
	isInWitness := func(files *evidence.Files) bool {
		return concerns(files) || strings.HasPrefix(problem.Path, filepath.Dir(files.Path)+string(filepath.Separator)) && files.IsDataDir
	}
	concerned := slices.DeleteFunc(slices.Clone(s.Backups), func(b *Backup) bool { return !concerns(b.files) })
	switch {
	case problem.IsOfMember || slices.ContainsFunc(witnesses, isInWitness) || len(concerned) > 1:
		s.Problems = append(s.Problems, problem)
	case len(concerned) == 1:
		concerned[0].Problem = &problem
	default:
		b := &Backup{Path: problem.Path, Size: problem.Size, Keys: -1}
		b.Named, b.Modified = clock.InName(elementsOf(b.Path)[0], cmp.Or(s.Analysis.Zone, time.UTC)), problem.Modified
		if b.Judgement = (Judgement{Ground: Unread, Problem: &problem}); problem.IsBroken {
			b.Ground = Damaged
		}
		s.Backups = append(s.Backups, b)
	}
}

// elementsOf returns those of a path, last first. An archive counts as a folder.
func elementsOf(path string) []string {
	elements := strings.FieldsFunc(filepath.ToSlash(path), func(r rune) bool { return r == '/' })
	if len(elements) == 0 {
		return []string{path}
	}
	if archive, entry, isEntry := strings.Cut(elements[len(elements)-1], ":"); isEntry && filepath.Ext(archive) != "" {
		elements = append(elements[:len(elements)-1], archive, entry)
	}
	slices.Reverse(elements)
	return elements
}

// nameUnread names each row that has no member as members are: by the last element that tells its path apart.
func (s *surveyor) nameUnread() {
	uses := map[string]int{}
	for _, b := range s.Backups {
		for _, element := range slices.Compact(elementsOf(b.Path)) {
			uses[element]++
		}
	}
	for _, b := range s.Backups {
		if b.files != nil {
			continue
		}
		name, elements := b.Path, elementsOf(b.Path)
		if at := slices.IndexFunc(elements, func(element string) bool { return uses[element] == 1 }); at >= 0 {
			name = elements[at]
		}
		b.Name = s.Analysis.Policy.Name(redact.Member, name)
	}
}

// batchOf returns the first few of some backups: at least two, so that neighbours meet.
func (s *surveyor) batchOf(backups []*Backup) []*Backup {
	// An even number of new ones keeps the cores busy to the end. One from the batch before costs little.
	most, mostBytes := 16, int64(4<<30)
	if backups[0].isJudged {
		most++
	}
	count, bytes := 0, int64(0)
	for count < min(len(backups), cmp.Or(s.Batch, most)) && (count < 2 || bytes < mostBytes) {
		bytes, count = bytes+backups[count].files.LikelySize(), count+1
	}
	return backups[:count]
}

// readAll judges each backup, and links it to the one that likely comes before it.
func (s *surveyor) readAll(ctx context.Context) error {
	all := slices.DeleteFunc(slices.Clone(s.Backups), func(b *Backup) bool { return b.files == nil })
	for rest := all; len(rest) > 0; {
		batch := s.batchOf(rest)
		err := s.withLoaded(ctx, batch, func(loaded map[*Backup]*member.Member) error {
			return parallel.For(ctx, len(batch)-1, func(ctx context.Context, i int) error {
				later := batch[i+1]
				earlier := newest(batch[:i+1], func(b *Backup) bool { return b.IsSound() && b.sharesMembers(later) })
				return s.link(ctx, earlier, later, loaded)
			})
		})
		if err != nil {
			return err
		}
		if s.OnProgress != nil {
			s.OnProgress(len(all)-len(rest)+len(batch), len(all))
		}
		if len(batch) == len(rest) {
			break
		}
		rest = rest[len(batch)-1:]
	}
	return nil
}

// withLoaded reads backups, judges those that have not been, and forgets their keys once use returns.
func (s *surveyor) withLoaded(ctx context.Context, batch []*Backup, use func(map[*Backup]*member.Member) error) error {
	defer s.Witnesses.Table.Borrow()()
	sets, members := make([]*evidence.Set, len(batch)), make([]*member.Member, len(batch))
	defer func() {
		for _, set := range sets {
			if set != nil {
				set.Close()
			}
		}
	}()
	err := parallel.OnCores(ctx, len(batch), func(ctx context.Context, i int) (err error) {
		b := batch[i]
		if sets[i], err = s.set.Unpack(ctx, b.files); err != nil {
			return err
		}
		options := load.Options{SkipChecksum: b.isJudged, InOnePass: true}
		return load.Members(ctx, sets[i].Members, s.Witnesses.Table, options, func(ctx context.Context, _ int, m *member.Member, _ *load.Prefix) error {
			if members[i], m.Name = m, b.Name; b.isJudged {
				return nil
			}
			if len(sets[i].Problems) > 0 {
				b.Problem = &sets[i].Problems[0]
			}
			return s.judge(ctx, b, m)
		})
	})
	if err != nil {
		return err
	}
	loaded := map[*Backup]*member.Member{}
	for i, b := range batch {
		loaded[b] = members[i]
	}
	return use(loaded)
}
