package render

import (
	"fmt"
	"math"
	"strings"

	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

// The picture's geometry, in SVG units.
const (
	pictureWidth = 1000.0
	plotLeft     = 110.0
	plotRight    = 900.0
	plotTop      = 34.0
	laneHeight   = 66.0
	// A name that is longer than shortName has a line of its own above its lane.
	shortName, nameLine = 11, 18.0
	// mostLanes is how many members are shown before backups are folded.
	mostLanes = 10
)

// picture is the lanes with every index turned into a position.
type picture struct {
	Width, Height, AxisY float64
	Lanes                []lanePicture
	Ticks, Times         []label
	// Date is that of the first of the Times.
	Date  string
	Split *label
}

type label struct {
	X      float64
	Text   string
	Anchor string
}

type bar struct {
	X, Width float64
	Class    string
}

type lanePicture struct {
	Y, NameY                    float64
	Name, Note                  string
	IsSuspect                   bool
	WAL, DB                     []bar
	Terms                       []label
	Applied                     *label
	Starts, Snapshots, Received []label
}

func drawLanes(a *report.FullReport) *picture {
	first, last := uint64(math.MaxUint64), uint64(1)
	for _, lane := range a.Lanes {
		for _, run := range lane.Runs {
			first, last = min(first, run[0]-1), max(last, run[1])
		}
		if lane.Applied > 0 {
			first, last = min(first, lane.Applied-1), max(last, lane.Applied)
		}
	}
	if first == math.MaxUint64 {
		return nil // no member has a raft index
	}
	// Room on the left shows that the db reaches back further than any log.
	first = min(first, last-1)
	first -= min(first, (last-first)/10+1)
	x := func(index uint64) float64 {
		return math.Round((plotLeft+float64(max(index, first)-first)/float64(last-first)*(plotRight-plotLeft))*10) / 10
	}
	p := &picture{Width: pictureWidth, AxisY: plotTop}
	for i, isFolded := range folded(a.Members, a.BetweenBackups, mostLanes) {
		if isFolded {
			continue
		}
		drawn := drawLane(a.Lanes[i], a.FirstDivergence != nil && a.FirstDivergence.RaftIndex == nil, x)
		if drawn.NameY = 28; width(drawn.Name) > shortName {
			drawn.NameY, p.AxisY = -4, p.AxisY+nameLine
		}
		drawn.Y, drawn.Note, p.AxisY = p.AxisY, "rev "+shown(a.Members[i].Revision), p.AxisY+laneHeight
		if a.Members[i].DB != "sound" {
			drawn.Note = "db " + a.Members[i].DB
		}
		p.Lanes = append(p.Lanes, drawn)
	}
	p.Height = p.AxisY + 26
	step := uint64(math.Pow(10, math.Floor(math.Log10(float64(last-first)))))
	for _, divisor := range []uint64{5, 2} {
		if (last-first)*divisor/step <= 10 && step >= divisor {
			step /= divisor
			break
		}
	}
	for tick := (first + step - 1) / step * step; tick <= last; tick += step {
		p.Ticks = append(p.Ticks, label{X: x(tick), Text: fmt.Sprint(tick)})
		p.addTime(x(tick), a.TimeOf(tick))
	}
	if d := a.FirstDivergence; d != nil {
		p.Split = &label{
			X: plotLeft, Text: fmt.Sprintf("parted at or before revision %d; no log shows where", d.Revision),
			Anchor: "start",
		}
		if d.RaftIndex != nil {
			p.Split.X = x(*d.RaftIndex)
			p.Split.Text = fmt.Sprintf("first divergence: entry %d, revision %d", *d.RaftIndex, d.Revision)
		} else if d.Exact {
			p.Split.Text = fmt.Sprintf("parted at revision %d, before these logs", d.Revision)
		}
		if p.Split.X > pictureWidth*0.65 {
			p.Split.Anchor = "end"
		}
	}
	return p
}

// addTime names the day only where it is not the first one's.
func (p *picture) addTime(x float64, when report.When) {
	date, clock, _ := parts(when)
	if date == "" {
		return
	}
	if p.Date == "" {
		p.Date, p.Height = date, p.Height+30
	}
	if *when.TimeError >= 60 {
		clock = "~" + clock[:len("14:03")]
	}
	if date != p.Date {
		clock = date[len("2026-"):] + " " + strings.TrimPrefix(clock, "~")[:len("14:03")]
	}
	p.Times = append(p.Times, label{X: x, Text: clock})
}

func drawLane(lane report.Lane, partedEarlier bool, x func(uint64) float64) lanePicture {
	const termSpacing = 26
	l := lanePicture{Name: lane.Name, IsSuspect: lane.IsSuspect}
	span := func(from, to uint64, class string) bar { return bar{x(from), max(x(to)-x(from), 2), class} }
	for _, run := range lane.Runs {
		l.WAL = append(l.WAL, span(run[0]-1, run[1], "wal"))
	}
	if lane.Applied > 0 {
		l.DB, l.Applied = []bar{span(0, lane.Applied, "db")}, &label{X: x(lane.Applied), Text: fmt.Sprint(lane.Applied)}
		class := "other"
		if lane.IsSuspect {
			class = "wrong"
		}
		partsInView := lane.PartsAt > 0 && lane.PartsAt <= lane.Applied
		isApart := lane.Group > 0 || lane.IsSuspect
		if partsInView || partedEarlier && isApart {
			l.DB = append(l.DB, span(lane.PartsAt, lane.Applied, class))
		}
		if lane.Compacted > 0 {
			l.DB = append(l.DB, span(0, lane.Compacted, "compacted"))
		}
	}
	for i, term := range lane.Terms {
		mark := label{X: x(term.Index - 1)}
		if next := i + 1; next == len(lane.Terms) || x(lane.Terms[next].Index)-mark.X > termSpacing {
			mark.Text = fmt.Sprintf("t%d", term.Term)
		}
		l.Terms = append(l.Terms, mark)
	}
	marks := func(indexes []uint64, what string) (labels []label) {
		for _, index := range indexes {
			labels = append(labels, label{X: x(index), Text: fmt.Sprintf("%s at entry %d", what, index)})
		}
		return labels
	}
	l.Starts, l.Snapshots = marks(lane.Starts, "started"), marks(lane.Snapshots, "snapshot")
	l.Received = marks(lane.Received, "received a snapshot")
	return l
}
