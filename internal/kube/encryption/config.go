package encryption

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v2"
)

// Keyring is the keys that were given. The zero value has none.
type Keyring struct{ keys []namedKey }

type namedKey struct {
	provider, name string
	secret         []byte
}

type configuration struct {
	Kind      string
	Resources []struct {
		Providers []map[string]struct {
			Keys []struct{ Name, Secret string }
		}
	}
}

var lineNumber = regexp.MustCompile(`line \d+`)

// AddConfig takes the keys of an EncryptionConfiguration, in YAML or JSON.
func (k *Keyring) AddConfig(text []byte) error {
	var config configuration
	// YAML holds JSON, except for tabs that indent. Names and base64 have no tabs.
	if err := yaml.Unmarshal([]byte(strings.ReplaceAll(string(text), "\t", " ")), &config); err != nil {
		// The parser's own message would quote the file.
		return errors.New(strings.TrimSuffix("it is not an EncryptionConfiguration in YAML or JSON: see "+
			lineNumber.FindString(err.Error()), ": see "))
	}
	if config.Kind != "EncryptionConfiguration" && config.Kind != "EncryptionConfig" {
		return errors.New("its kind is not EncryptionConfiguration")
	}
	for _, resource := range config.Resources {
		for _, provider := range resource.Providers {
			for _, name := range []string{"aescbc", "aesgcm", "secretbox"} {
				for _, key := range provider[name].Keys {
					if err := k.add(name, key.Name, key.Secret); err != nil {
						return err
					}
				}
			}
		}
	}
	return nil
}

func (k *Keyring) add(provider, name, encoded string) error {
	secret, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	switch {
	case err != nil:
		return fmt.Errorf("the secret of the %s key %q is not base64", provider, name)
	case len(secret) != 32 && (provider == "secretbox" || !slices.Contains([]int{16, 24}, len(secret))):
		return fmt.Errorf("the secret of the %s key %q has %d bytes, which that cipher does not take", provider, name, len(secret))
	}
	k.keys = append(k.keys, namedKey{provider, name, secret})
	return nil
}
