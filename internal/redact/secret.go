package redact

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
)

const shortestSecret = 16

// Secret keys every hash that leaves the machine: a plain hash of a short value can be guessed.
type Secret struct {
	material []byte
	sums     cipher.Block
}

// ReadSecret reads a key file. A text file gives the same secret however an editor saved it.
func ReadSecret(path string) (*Secret, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the key file: %w", err)
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, 1<<20))
	if err != nil {
		return nil, fmt.Errorf("cannot read the key file: %w", err)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err == nil && utf8.Valid(text) && !bytes.ContainsRune(text, utf8.RuneError) {
		content = []byte(strings.Join(strings.Fields(norm.NFC.String(string(text))), " "))
	}
	if len(content) < shortestSecret {
		return nil, fmt.Errorf("the key file %s holds fewer than %d bytes; make one with: openssl rand -hex 32",
			path, shortestSecret)
	}
	s := &Secret{material: content}
	s.sums, err = aes.NewCipher(s.derive("sums"))
	return s, err
}

func (s *Secret) derive(purpose string) []byte {
	mac := hmac.New(sha256.New, s.material)
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}

// ID tells secrets apart without revealing them.
func (s *Secret) ID() [16]byte { return [16]byte(s.derive("id")) }

// Seal turns a fingerprint into one that only holders of the secret can reproduce.
func (s *Secret) Seal(sum [16]byte) [16]byte {
	s.sums.Encrypt(sum[:], sum[:])
	return sum
}

// Unseal is the inverse of Seal.
func (s *Secret) Unseal(sum [16]byte) [16]byte {
	s.sums.Decrypt(sum[:], sum[:])
	return sum
}
