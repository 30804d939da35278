package encryption

import (
	"bytes"
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strings"
)

// Token is the server token of k3s or rke2. They keep their EncryptionConfiguration in etcd, sealed with it.
type Token struct{ passphrase string }

// ParseToken reads "K10HASH::USER:PASSWORD", or a bare password.
func ParseToken(text string) (Token, error) {
	text = strings.TrimSpace(text)
	if _, credentials, isFull := strings.Cut(text, "::"); isFull && strings.HasPrefix(text, "K10") {
		_, text, _ = strings.Cut(credentials, ":")
	}
	if text == "" || strings.ContainsAny(text, "\r\n") {
		return Token{}, errors.New("it does not hold one token, such as K10HASH::server:PASSWORD")
	}
	return Token{text}, nil
}

// Key is where etcd holds what the token opens.
func (t Token) Key() []byte {
	sum := sha256.Sum256([]byte(t.passphrase))
	return []byte("/bootstrap/" + hex.EncodeToString(sum[:6]))
}

// AddBootstrap takes the keys from the value of Token.Key. That also holds the private keys of the cluster's
// certificate authorities, of which nothing is kept.
func (k *Keyring) AddBootstrap(t Token, value []byte) error {
	const rounds, keySize = 4096, 32
	salt, encoded, _ := bytes.Cut(value, []byte(":"))
	sealed, _ := base64.StdEncoding.AppendDecode(nil, encoded)
	secret, err := pbkdf2.Key(sha1.New, t.passphrase, salt, rounds, keySize)
	var files struct{ EncryptionConfig json.RawMessage }
	if err != nil || json.Unmarshal(openGCM(secret, sealed, nil), &files) != nil {
		return errors.New("the token does not open the cluster's bootstrap data")
	}
	// Older releases store a file's content alone.
	var file struct{ Content []byte }
	if json.Unmarshal(files.EncryptionConfig, &file) != nil && json.Unmarshal(files.EncryptionConfig, &file.Content) != nil {
		return errors.New("the cluster's bootstrap data holds no EncryptionConfiguration")
	}
	return k.AddConfig(file.Content)
}
