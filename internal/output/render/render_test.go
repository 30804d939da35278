package render_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/etcd-forensics/etcd-forensics/fixtures/synthetic"
	"github.com/etcd-forensics/etcd-forensics/internal/diagnose"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/output/render"
	"github.com/etcd-forensics/etcd-forensics/internal/output/report"
	"github.com/etcd-forensics/etcd-forensics/internal/query"
	"github.com/etcd-forensics/etcd-forensics/internal/redact"
)

// awkwardKey means something to a terminal, to a Markdown table and to a browser.
const awkwardKey = "/odd|<b>bold</b>\x1b[2J\u202e"

func TestAKeyStaysTextInEveryFormat(t *testing.T) {
	cluster, folder := synthetic.Cluster{Puts: 200, ValueSize: 8, Victim: 2}, t.TempDir()
	cluster.Skips = func(put int) bool { return put == 50 }
	cluster.Edit = func(_, put int, logged *pb.PutRequest, stored *mvccpb.KeyValue) {
		if put == 50 {
			logged.Key, stored.Key = []byte(awkwardKey), []byte(awkwardKey)
		}
	}
	_, err := cluster.Write(folder)
	incidenttest.Must(t, err)
	in, options := incidenttest.Analyze(t, folder), report.Options{Policy: &redact.Policy{}}
	keys, err := query.OverviewOf(t.Context(), in)
	incidenttest.Must(t, err)
	comparison := report.NewComparison(in, diagnose.Diagnose(in, options.Policy), keys, options)
	full := report.NewFullReport(in, comparison, nil, "etcd-forensics", options)

	var text, asJSON, markdown, html bytes.Buffer
	page := &render.Text{Out: &text}
	page.Comparison(comparison)
	incidenttest.Must(t, errors.Join(
		page.Err, render.JSON(&asJSON, comparison), render.Markdown(&markdown, full), render.HTML(&html, full),
	))
	outputs := map[string]*bytes.Buffer{"text": &text, "JSON": &asJSON, "Markdown": &markdown, "HTML": &html}
	for format, out := range outputs {
		if !strings.Contains(out.String(), "bold") || strings.ContainsAny(out.String(), "\x1b\u202e") {
			t.Errorf("%s lacks the key, or holds its control characters", format)
		}
	}
	if strings.Contains(html.String(), "<b>bold") {
		t.Error("the key is markup in HTML")
	}
	for line := range strings.Lines(markdown.String()) {
		if strings.HasPrefix(line, "|") && strings.Contains(line, "odd|") {
			t.Errorf("the key ends a cell: %s", line)
		}
	}
	var decoded report.Comparison
	incidenttest.Must(t, json.Unmarshal(asJSON.Bytes(), &decoded))
	isAwkward := func(d report.Difference) bool { return d.Key.Key == awkwardKey }
	if !slices.ContainsFunc(decoded.Keys.Differences, isAwkward) {
		t.Errorf("JSON does not give the key back: %+v", decoded.Keys.Differences)
	}
}

func TestAStreamIsOneListingOrOneLineForEachRow(t *testing.T) {
	for _, rows := range [][]int{{}, {1}, {1, 2, 3}} {
		var whole, lines bytes.Buffer
		for _, stream := range []*render.Stream[int, string]{{Out: &whole}, {Out: &lines, AsLines: true}} {
			for _, row := range rows {
				incidenttest.Must(t, stream.Row(&row))
			}
			incidenttest.Must(t, stream.End(new("done")))
		}
		var got render.Listing[int, string]
		incidenttest.Must(t, json.Unmarshal(whole.Bytes(), &got))
		want := render.Listing[int, string]{SchemaVersion: report.SchemaVersion, Rows: rows, Summary: "done"}
		if !reflect.DeepEqual(got, want) || lines.String() != "1\n2\n3\n"[:2*len(rows)] {
			t.Errorf("%v: got %+v, and as lines %q", rows, got, &lines)
		}
	}
}
