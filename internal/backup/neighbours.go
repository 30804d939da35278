package backup

import "slices"

// drawOnNeighbours revises each judgement by what the backups show of each other.
func (s *surveyor) drawOnNeighbours() {
	s.excuseRestored()
	s.doubtDiffering()
	s.vouchForPasts()
}

// excuseRestored withdraws what was said of a witness whose log fits only backups on another side of a restore.
func (s *surveyor) excuseRestored() {
	type side struct {
		witness string
		first   *Backup
	}
	firstOf, isFitted, hasFitted := map[*Backup]*Backup{}, map[side]bool{}, map[string]bool{}
	for _, b := range s.Backups {
		if firstOf[b] = b; b.Succession != nil && b.Succession.Kind != Restored {
			firstOf[b] = firstOf[b.Succession.Earlier]
		}
		if b.Ground == FitsLog {
			isFitted[side{b.Other, firstOf[b]}], hasFitted[b.Other] = true, true
		}
	}
	for _, b := range s.Backups {
		if (b.Ground == Disagrees || b.Ground == AfterLogs) && hasFitted[b.Other] && !isFitted[side{b.Other, firstOf[b]}] {
			b.Judgement = Judgement{Ground: OtherLog}
		}
	}
}

// doubtDiffering doubts two that differ, even if a purged log fits them: the fault may be older than it. Those that
// go on from a disagreement are on one side of it, and so are not good either.
func (s *surveyor) doubtDiffering() {
	doubt := func(b *Backup, judgement Judgement) {
		if b.Status() != Bad && b.Ground != Disagrees && !b.isFirm {
			b.Judgement = judgement
		}
	}
	bequeathed := map[*Backup]Judgement{}
	for _, b := range s.Backups {
		if b.Ground == Disagrees {
			bequeathed[b] = Judgement{Ground: Disagrees, Other: b.Name, At: b.At}
		}
		link := b.Succession
		if link == nil || link.Kind == Restored || b.Status() == Bad {
			continue
		}
		judgement, isInDoubt := bequeathed[link.Earlier]
		if link.Kind == Differs {
			doubt(link.Earlier, Judgement{Ground: Disagrees, Other: b.Name, At: link.At})
			judgement, isInDoubt = Judgement{Ground: Disagrees, Other: link.Earlier.Name, At: link.At}, true
		}
		if link.Kind == Differs || isInDoubt && b.Status() == Good {
			doubt(b, judgement)
		}
		if isInDoubt && !b.isFirm {
			bequeathed[b] = judgement
		}
	}
}

// vouchForPasts vouches for a backup that a good one continues.
func (s *surveyor) vouchForPasts() {
	for _, later := range slices.Backward(s.Backups) {
		link := later.Succession
		if link != nil && link.Kind == Continues && later.Status() == Good && link.Earlier.Status() == Unknown && link.Earlier.Ground != Disagrees {
			link.Earlier.Judgement = Judgement{Ground: IsPastOf, Other: later.Name}
		}
	}
}
