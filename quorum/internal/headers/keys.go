package headers

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/router"
)

const keyHeader = "x-deduplication-header"

// Keys is what a message can be de-duplicated by. The zero value is nothing.
type Keys struct {
	Key                entry.Key
	Found, IsMessageID bool
	cacheTTL           int64 // or 0
}

// ReadKeys takes the key from the message's header, or else from its message ID.
// An empty one is no key: it is more likely a mistake than a wish to keep only one of those messages.
func ReadKeys(p *message.Properties) (k Keys) {
	text := p.Get(message.MessageID)
	v, hasHeader := p.Header(keyHeader)
	hasHeader = hasHeader && !v.IsVoid()
	if hasHeader {
		text = keyText(v)
	}
	if len(text) == 0 {
		return Keys{}
	}
	if ttl, ok := p.Header("x-cache-ttl"); ok {
		ms, _ := message.Milliseconds(ttl)
		k.cacheTTL = max(ms, 0) * 1000
	}
	k.Key, k.Found, k.IsMessageID = hash(text), true, !hasHeader
	return k
}

// keyText gives a table or an array no text, since two that differ can look the same.
func keyText(v field.Value) []byte {
	_, isTable := v.Table()
	if _, isArray := v.Array(); isTable || isArray {
		return nil
	}
	return []byte(v.String())
}

// MayHaveKeyHeader is a quick test of encoded properties. It is never wrong when it says no.
func MayHaveKeyHeader(properties []byte) bool { return bytes.Contains(properties, []byte(keyHeader)) }

func hash(text []byte) entry.Key {
	sum := sha256.Sum256(text)
	return entry.Key(sum[:])
}

// Deduplicates reports whether a target looks at keys.
func Deduplicates(t router.Target) bool {
	return t.Queue.Settings.DeduplicationWindow > 0 || t.Queue.Settings.DeduplicateWhileQueued || t.Cache != nil
}

// AddTo gives a publish the keys that its target goes by. Only a window goes by a message ID, which many
// publishers set with no thought of de-duplication.
func (k *Keys) AddTo(p *entry.Attributes, t router.Target) {
	if !k.Found {
		return
	}
	if s := &t.Queue.Settings; s.DeduplicationWindow > 0 || s.DeduplicateWhileQueued && !k.IsMessageID {
		p.Key, p.HasKey, p.KeyIsMessageID = k.Key, true, k.IsMessageID
	}
	if t.Cache == nil || k.IsMessageID {
		return
	}
	p.Cache = entry.CacheKey{Key: hash(binary.BigEndian.AppendUint64(k.Key[:], t.Cache.ID)), Size: t.Cache.Size, TTL: entry.Unlimited}
	if k.cacheTTL > 0 {
		p.Cache.TTL = k.cacheTTL
	} else if t.Cache.TTL >= 0 {
		p.Cache.TTL = t.Cache.TTL.Microseconds()
	}
}
