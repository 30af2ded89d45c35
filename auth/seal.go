package auth

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
)

// Seal encrypts data for a browser to keep. Any node can open it, and can tell that a node has made it for this purpose.
func (k SessionKey) Seal(purpose string, data []byte) string {
	return base64.RawURLEncoding.EncodeToString(k.cipher(purpose).Seal(nil, nil, data, nil))
}

// Open returns the data of a text that Seal has made for the same purpose.
func (k SessionKey) Open(purpose, sealed string) (data []byte, ok bool) {
	data, err := base64.RawURLEncoding.DecodeString(sealed)
	if err != nil || k == "" {
		return nil, false
	}
	data, err = k.cipher(purpose).Open(nil, nil, data, nil)
	return data, err == nil
}

// cipher cannot fail, as its sizes are fixed.
func (k SessionKey) cipher(purpose string) cipher.AEAD {
	key, _ := hkdf.Key(sha256.New, []byte(k), nil, purpose, 32)
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}
