package render

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"slices"

	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
)

var (
	//go:embed report.html
	pageTemplate string
	//go:embed table.html
	tableTemplate string
	//go:embed report.css
	pageStyle string
	//go:embed report.js
	pageScript string
)

// A browser lays out a table as a whole, so a long one is cut into pieces that it can skip.
const keysPerTable = 250

type htmlPage struct {
	*report.FullReport
	Style       template.CSS
	Script      template.JS
	ScriptHash  string
	Picture     *picture
	MemberTable [][]string
	KeyTables   [][][]string
	Unlisted    int
}

// HTML prints a comparison as one file that makes no request.
func HTML(out io.Writer, a *report.FullReport) error {
	parsed, err := template.New("report").Funcs(template.FuncMap{
		"verdictWord": verdictWord,
		"betweenText": betweenText, "divergenceText": divergenceText, "findingRows": findingRows,
		"findingMessage": findingMessage, "witnessTable": witnessTable,
		"aroundTable": aroundTable, "keysText": keysText,
		"prefixTable": prefixTable, "factsTable": factsTable,
		"membershipTable": membershipTable, "eventTable": eventTable,
		"checksumTable": checksumTable, "beganText": beganText, "asOfTexts": asOfTexts, "impactTexts": impactTexts,
	}).Parse(tableTemplate + pageTemplate)
	if err != nil {
		return err
	}
	sum := sha256.Sum256([]byte(pageScript))
	return parsed.Execute(out, htmlPage{
		FullReport: a, Style: template.CSS(pageStyle), Script: template.JS(pageScript),
		ScriptHash: base64.StdEncoding.EncodeToString(sum[:]),
		Picture:    drawLanes(a), KeyTables: slices.Collect(slices.Chunk(keyTable(a.Keys)[1:], keysPerTable)),
		MemberTable: foldedMemberTable(a.Members, a.BetweenBackups, mostLanes), Unlisted: a.Keys.Total - len(a.Keys.Differences),
	})
}
