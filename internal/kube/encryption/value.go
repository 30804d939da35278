package encryption

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"fmt"
	"regexp"

	"golang.org/x/crypto/nacl/secretbox"

	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
	"github.com/etcd-forensics/etcd-forensics/internal/kube"
)

// Problem is why a value cannot be opened.
type Problem int

// The problems.
const (
	MissingKey Problem = iota
	WrongKey
	NeedsKMS
)

// Error names the key that a value needs.
type Error struct {
	Problem        Problem
	Provider, Name string
	// KeyID is the KMS's own name for the key, which kms:v2 stores.
	KeyID string
}

func (e *Error) Error() string {
	switch {
	case e.Problem == WrongKey:
		return fmt.Sprintf("the %s key %q that was given does not open it: it is another key of that name, "+
			"or the value is damaged", e.Provider, e.Name)
	case e.Problem == MissingKey:
		return fmt.Sprintf("it is encrypted with the %s key %q, which was not given", e.Provider, e.Name)
	case e.KeyID != "":
		return fmt.Sprintf("only the KMS provider %q can open it, with its key %q", e.Name, e.KeyID)
	}
	return fmt.Sprintf("only the KMS provider %q can open it", e.Name)
}

// A name ends at a colon, unless it ends in a time as those of k3s do. It serves only for messages.
var header = regexp.MustCompile(`^k8s:enc:(aescbc|aesgcm|secretbox|kms):(v\d):` +
	`([ -9;-~]{0,200}(?:T\d\d:\d\d:\d\d(?:Z|[-+]\d\d:\d\d))|[ -9;-~]{0,200})(:?)`)

// IsEncrypted reports whether a value needs a key.
func IsEncrypted(value []byte) bool {
	return bytes.HasPrefix(value, []byte("k8s:enc:")) && header.Match(value)
}

// Open returns the plain value of an etcd key, or an *Error. A value that is not encrypted is returned as
// it is. k may be nil.
func (k *Keyring) Open(key, value []byte) ([]byte, error) {
	if !IsEncrypted(value) {
		return value, nil
	}
	parts := header.FindSubmatch(value)
	failure := &Error{Provider: string(parts[1]), Name: string(parts[3])}
	if failure.Provider == "kms" {
		if failure.Problem = NeedsKMS; string(parts[2]) == "v2" {
			failure.KeyID = string(wire.Find(value[len(parts[0]):], 2))
		}
		return nil, failure
	}
	if k == nil {
		return nil, failure
	}
	// Names may repeat, and one may be the start of another.
	for _, candidate := range k.keys {
		sealed, fits := bytes.CutPrefix(value, []byte("k8s:enc:"+candidate.provider+":v1:"+candidate.name+":"))
		if !fits {
			continue
		}
		// aescbc has no authentication, and a wrong key passes its padding once in 256 tries.
		if plain := candidate.open(key, sealed); kube.Decode(key, plain).IsWellFormed() {
			return plain, nil
		}
		failure.Problem, failure.Name = WrongKey, candidate.name
	}
	return nil, failure
}

// open returns nil if the key is seen to be wrong.
func (n namedKey) open(key, sealed []byte) []byte {
	switch n.provider {
	case "aesgcm":
		return openGCM(n.secret, sealed, key)
	case "aescbc":
		return openCBC(n.secret, sealed)
	}
	const nonceSize = 24
	if len(sealed) < nonceSize {
		return nil
	}
	plain, _ := secretbox.Open(nil, sealed[nonceSize:], (*[nonceSize]byte)(sealed), (*[32]byte)(n.secret))
	return plain
}

func openGCM(secret, sealed, authenticated []byte) []byte {
	block, err := aes.NewCipher(secret)
	if err != nil {
		return nil
	}
	// This mode takes the nonce from the start of the sealed bytes.
	mode, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil
	}
	plain, _ := mode.Open(nil, nil, sealed, authenticated)
	return plain
}

func openCBC(secret, sealed []byte) []byte {
	block, err := aes.NewCipher(secret)
	if err != nil || len(sealed) < 2*aes.BlockSize || len(sealed)%aes.BlockSize != 0 {
		return nil
	}
	plain := make([]byte, len(sealed)-aes.BlockSize)
	cipher.NewCBCDecrypter(block, sealed[:aes.BlockSize]).CryptBlocks(plain, sealed[aes.BlockSize:])
	last := plain[len(plain)-1]
	unpadded, isPadded := bytes.CutSuffix(plain, bytes.Repeat([]byte{last}, int(last)))
	if !isPadded || last == 0 || last > aes.BlockSize {
		return nil
	}
	return unpadded
}
