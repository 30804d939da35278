package crosscheck_test

import (
	"testing"

	"github.com/etcd-forensics/etcd-forensics/fixtures"
	"github.com/etcd-forensics/etcd-forensics/internal/incident/incidenttest"
	"github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck"
)

// m3 fits its log, and its own backup shows a record lost. Without its values, no replay can say that it went on from that.
func TestAMemberThatCannotBeReplayedMayShareAFault(t *testing.T) {
	folder := fixtures.Unpack(t, "traps/own-wrong-backup")
	in := incidenttest.Analyze(t, folder+"/m3", folder+"/late.db")
	m3, backup := in.Members[0].Checked, in.Members[1].Checked
	m3.Member = new(*m3.Member)
	m3.DB = new(*m3.DB)
	m3.DB.Store = nil
	c, err := crosscheck.Compare(t.Context(), []crosscheck.Checked{m3, backup}, crosscheck.Options{})
	incidenttest.Must(t, err)
	if m, wrong := c.Members[0], c.Members[1]; c.IsWrong(m) || !c.IsWrong(wrong) || !c.MayShareFault(m, wrong) {
		t.Errorf("m3 is wrong: %v, the backup: %v; m3 may share its fault: %v", c.IsWrong(m), c.IsWrong(wrong), c.MayShareFault(m, wrong))
	}
}
