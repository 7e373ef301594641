package slot

import (
	"crypto/ecdh"
	"crypto/hpke"
	"encoding/hex"
	"fmt"
)

// PublicKeyParameter is the query parameter of Spec.ConfigURL that requests the config encrypted to a ConfigKey.
const PublicKeyParameter = "public-key"

// ConfigKey is an HPKE key that an installer generates for one download of its config. It hides the config
// from a host that captures the traffic, and authenticates neither side.
type ConfigKey struct{ private hpke.PrivateKey }

// NewConfigKey generates a key.
func NewConfigKey() (ConfigKey, error) {
	private, err := hpke.DHKEM(ecdh.X25519()).GenerateKey()
	return ConfigKey{private}, err
}

// EncodePublicKey returns the value of PublicKeyParameter.
func (k ConfigKey) EncodePublicKey() string { return hex.EncodeToString(k.private.PublicKey().Bytes()) }

// DecryptConfig reverses EncryptConfig.
func (k ConfigKey) DecryptConfig(ciphertext []byte) ([]byte, error) {
	config, err := hpke.Open(k.private, hpke.HKDFSHA256(), hpke.ChaCha20Poly1305(), []byte(FileConfig), ciphertext)
	if err != nil {
		return nil, fmt.Errorf("decrypt the config: %w", err)
	}
	return config, nil
}

// EncryptConfig encrypts config to encodedKey, a value of PublicKeyParameter.
func EncryptConfig(encodedKey string, config []byte) ([]byte, error) {
	keyBytes, err := hex.DecodeString(encodedKey)
	if err != nil {
		return nil, err
	}
	key, err := hpke.DHKEM(ecdh.X25519()).NewPublicKey(keyBytes)
	if err != nil {
		return nil, err
	}
	return hpke.Seal(key, hpke.HKDFSHA256(), hpke.ChaCha20Poly1305(), []byte(FileConfig), config)
}
