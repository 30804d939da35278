package member

import "testing"

func TestManagers(t *testing.T) {
	entry := func(name, second, rest string) string {
		return `{"manager":"` + name + `","time":"2026-01-01T00:00:0` + second + `Z"` + rest + `}`
	}
	var managers Managers
	for i, c := range []struct{ entries, owners, last string }{
		{entry("sync", "1", "") + "," + entry("kubelet", "2", `,"subresource":"status"`), "sync", "kubelet"},
		{entry("scanner", "1", "") + "," + entry("argocd", "2", ""), "argocd\x00scanner", "argocd"},
		{entry("argocd", "1", "") + "," + entry("scanner", "2", ""), "argocd\x00scanner", "scanner"},
		{entry("sync", "1", "") + "," + entry("sync", "2", ""), "sync", "sync"},
		{"", "", ""},
	} {
		managers.Add([]byte(`{"data":{"metadata":{"managedFields":[{"manager":"inner"}]}},"metadata":{"managedFields":[` + c.entries + `]}}`))
		if owners, last := managers.At(i); managers.Name(owners) != c.owners || managers.Name(last) != c.last {
			t.Errorf("%s: got %q and %q", c.entries, managers.Name(owners), managers.Name(last))
		}
	}
}
