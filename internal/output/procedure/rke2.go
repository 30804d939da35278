package procedure

// newRKE2 returns the procedure of k3s, whose code rke2 uses. Its etcd is a static pod, which can outlive
// the service.
func newRKE2(w *writer) k3s {
	return k3s{
		writer: w, program: "rke2", service: "rke2-server", stop: []string{"systemctl stop rke2-server", "rke2-killall.sh"},
	}
}
