package digest

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"testing"

	"github.com/klauspost/compress/zstd"
)

// The first release wrote this file, from a member with every field set. Never replace it.
const everyField = "testdata/every-field.v1.digest"

func unpack(t *testing.T, digest []byte) []byte {
	t.Helper()
	decoder, err := zstd.NewReader(nil)
	if err != nil {
		t.Fatal(err)
	}
	defer decoder.Close()
	body, err := decoder.DecodeAll(digest[headerSize:len(digest)-32], nil)
	if err != nil {
		t.Fatal(err)
	}
	return body
}

func stored(t *testing.T) []byte {
	t.Helper()
	content, err := os.ReadFile(everyField)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestTheStructsAreThoseOfTheStoredProfile(t *testing.T) {
	body := unpack(t, stored(t))
	body = body[bytes.IndexByte(body, '{'):]
	var profile v1Profile
	if err := json.NewDecoder(bytes.NewReader(body)).Decode(&profile); err != nil {
		t.Fatal(err)
	}
	if encoded, err := json.Marshal(profile); err != nil || !bytes.HasPrefix(body, encoded) {
		t.Errorf("the profile now encodes as %s: %v", encoded, err)
	}
	// The writer has always left these out.
	profile.Member.DB.State.Auth.Users, profile.Member.DB.State.Auth.Roles = &struct{}{}, &struct{}{}
	profile.Member.Snaps[0].Snapshot.Members = profile.Member.Roster
	requireSet(t, "profile", reflect.ValueOf(profile))
}

func requireSet(t *testing.T, path string, value reflect.Value) {
	switch {
	case value.Kind() == reflect.Struct:
		for field, content := range value.Fields() {
			if field.IsExported() {
				requireSet(t, path+"."+field.Name, content)
			}
		}
	case value.IsZero():
		t.Errorf("%s is not set in the stored digest", path)
	case value.Kind() == reflect.Pointer:
		requireSet(t, path, value.Elem())
	case value.Kind() == reflect.Slice:
		requireSet(t, path, value.Index(0))
	}
}
