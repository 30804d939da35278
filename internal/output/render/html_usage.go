package render

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/output/prose"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

//go:embed usage.html
var usageTemplate string

// The drawing area of both pictures, in the units of their SVG.
const chartLeft, chartWidth, chartTop, chartHeight = 150.0, 830.0, 10.0, 240.0

type usagePage struct {
	*report.Space
	Style   template.CSS
	Member  *report.MemberUsage
	Bars    []shareBar
	BarsEnd int
	Chart   *growthChart
}

// shareBar is one member's file.
type shareBar struct {
	Y      int
	Name   string
	Shares []share
	Quota  *caption
}

type share struct {
	X, Width     float64
	Class, Title string
}

type caption struct {
	At   float64
	Text string
}

type growthChart struct {
	Areas  []area
	Sizes  []caption
	Places []caption
	Axis   string
}

type area struct {
	Points, Name string
	Class        string
}

// UsageHTML prints the shares and the growth as one file that makes no request.
func UsageHTML(out io.Writer, doc *report.Space) error {
	parsed, err := template.New("usage").Funcs(template.FuncMap{
		"shareTable": shareTable, "groupTable": groupTable, "remedyTable": remedyTable, "newText": newText,
		"rollupTable": rollupTable, "churnTable": churnTable,
	}).Parse(tableTemplate + usageTemplate)
	if err != nil {
		return err
	}
	page := usagePage{Space: doc, Style: template.CSS(pageStyle), Member: fullestOf(doc), Bars: drawShares(doc.Members)}
	page.BarsEnd, page.Chart = len(page.Bars)*barStep+4, drawGrowth(page.Member)
	return parsed.Execute(out, page)
}

const barStep = 48

func drawShares(members []report.MemberUsage) (bars []shareBar) {
	widest := int64(1)
	for _, m := range members {
		// A quota that is far off would shrink the bars to nothing.
		if widest = max(widest, m.FileBytes); m.QuotaBytes != nil && *m.QuotaBytes < 4*m.FileBytes {
			widest = max(widest, *m.QuotaBytes)
		}
	}
	scaled := func(bytes int64) float64 { return chartWidth * float64(bytes) / float64(widest) }
	for i, m := range members {
		bar, x := shareBar{Y: i * barStep, Name: m.Name}, chartLeft
		for j, bytes := range []int64{m.LiveBytes, m.HistoryBytes, m.FreeBytes} {
			name := []string{"live", "history", "free"}[j]
			bar.Shares, x = append(bar.Shares, share{x, scaled(bytes), name, name + ": " + prose.Size(bytes)}), x+scaled(bytes)
		}
		if m.QuotaBytes != nil && *m.QuotaBytes <= widest {
			bar.Quota = &caption{chartLeft + scaled(*m.QuotaBytes), "quota " + prose.Size(*m.QuotaBytes)}
		}
		bars = append(bars, bar)
	}
	return bars
}

// drawGrowth goes by time if most points have one, and otherwise by revision. It is nil if there is nothing to draw.
func drawGrowth(m *report.MemberUsage) *growthChart {
	points := slices.DeleteFunc(slices.Clone(m.Growth), func(p report.GrowthPoint) bool { return p.EstimatedTime == nil })
	placeOf := func(p report.GrowthPoint) int64 {
		at, _ := time.Parse(time.RFC3339, *p.EstimatedTime)
		return at.Unix()
	}
	chart := &growthChart{Axis: "UTC"}
	if len(points) < 2 || 4*len(points) < 3*len(m.Growth) || placeOf(points[len(points)-1])-placeOf(points[0]) < 10 {
		points, chart.Axis, placeOf = m.Growth, "revision", func(p report.GrowthPoint) int64 { return p.Revision }
	}
	if len(points) < 2 {
		return nil
	}
	first, last, total := placeOf(points[0]), placeOf(points[len(points)-1]), int64(0)
	for _, bytes := range points[len(points)-1].Bytes {
		total += bytes
	}
	height := func(bytes int64) float64 { return chartTop + chartHeight*(1-float64(bytes)/float64(max(total, 1))) }
	// The other keys lie at the bottom, and the largest group on top.
	below := make([]int64, len(points))
	for column := len(points[0].Bytes) - 1; column >= 0; column-- {
		var upper, lower []string
		x := chartLeft
		for i, point := range points {
			x = min(max(x, chartLeft+chartWidth*float64(placeOf(point)-first)/float64(last-first)), chartLeft+chartWidth)
			lower = append(lower, fmt.Sprintf("%.1f,%.1f", x, height(below[i])))
			below[i] += point.Bytes[column]
			upper = append(upper, fmt.Sprintf("%.1f,%.1f", x, height(below[i])))
		}
		slices.Reverse(lower)
		next := area{Points: strings.Join(append(upper, lower...), " "), Name: "all other keys", Class: "free"}
		if column < len(points[0].Bytes)-1 {
			next.Name, next.Class = m.Groups[column].Text(), fmt.Sprint("series", column)
		}
		chart.Areas = slices.Insert(chart.Areas, 0, next)
	}
	const ticks = 4
	for i := range int64(ticks + 1) {
		place := first + int64(float64(last-first)*float64(i)/ticks)
		text := fmt.Sprint(place)
		if chart.Axis == "UTC" {
			text = time.Unix(place, 0).UTC().Format(time.DateTime)
		}
		chart.Sizes = append(chart.Sizes, caption{height(total * i / ticks), prose.Size(total * i / ticks)})
		chart.Places = append(chart.Places, caption{chartLeft + chartWidth*float64(i)/ticks, text})
	}
	return chart
}

func rollupTable(heading string, groups []report.Group) [][]string {
	rows := [][]string{{heading, "size", "keys"}}
	for _, g := range groups {
		rows = append(rows, []string{*cmp.Or(g.Resource, g.Namespace, new(g.Writers())), prose.Size(g.Bytes), fmt.Sprint(g.LiveKeys)})
	}
	return rows
}

func churnTable(churn *report.Churn) [][]string {
	rows := [][]string{{"size", "puts", "rewrites", "deletes", "what", "busiest key"}}
	for _, g := range churn.Groups {
		busiest := ""
		if g.Busiest != nil {
			busiest = fmt.Sprintf("%s (%s)", g.Busiest.Text(), prose.Count(g.BusiestPuts, "put"))
		}
		rows = append(rows, []string{prose.Size(g.Bytes), fmt.Sprint(g.Puts), fmt.Sprint(g.Rewrites), fmt.Sprint(g.Deletes), g.Text(), busiest})
	}
	return rows
}
