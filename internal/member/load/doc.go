// Package load reads members' files into member.Member values. Damage is recorded in the member;
// an error means that the work could not be done.
//
// It picks the files as etcd would at start: a db that is behind the raft snapshot gives way to the
// one that the leader sent, and a half-written .snap file is ignored.
//
// Members of one cluster hold mostly the same records. Each reads all of its own bytes, but where
// its db starts with the same bytes as an earlier member's, it takes over that member's records in
// place of decoding them again (share.go). That changes no result, and Options.NoSharing turns it off.
// Nor does Options.InOnePass change any (sweep.go).
package load
