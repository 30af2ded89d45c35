package linkspec

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/warrenmq/warren/internal/field"
)

// uriKeys are the keys that hold URIs, in any component.
var uriKeys = []string{"src-uri", "dest-uri", "uri"}

// rewriteURIs returns a value in which each URI, at its place in the list of its key, is what change makes of it.
// A single URI stays a string, and a list a list. It returns a value that is no object as it is.
func rewriteURIs(value json.RawMessage, change func(key string, place int, uri uriParts) uriParts) json.RawMessage {
	var keys map[string]json.RawMessage
	if json.Unmarshal(value, &keys) != nil || keys == nil {
		return value
	}
	for _, key := range uriKeys {
		texts := uriTexts(keys[key])
		for i, text := range texts {
			texts[i] = change(key, i, splitURI(text)).String()
		}
		switch {
		case len(texts) == 0:
		case bytes.HasPrefix(keys[key], []byte(`"`)):
			keys[key], _ = json.Marshal(texts[0]) // strings cannot fail
		default:
			keys[key], _ = json.Marshal(texts)
		}
	}
	rewritten, _ := json.Marshal(keys) // nor can what has just been read
	return rewritten
}

func uriTexts(value json.RawMessage) (texts uriList) {
	if bytes.Equal(value, []byte("null")) || json.Unmarshal(value, &texts) != nil {
		return nil
	}
	return texts
}

// WithoutPasswords returns a valid value as it may be shown.
func WithoutPasswords(value json.RawMessage) json.RawMessage {
	return rewriteURIs(value, func(_ string, _ int, uri uriParts) uriParts { return uri.withoutPasswords() })
}

// KeepPasswords returns the value with the passwords of a stored one put back where it leaves them out, so that
// whoever edits a value as it was shown need not know them. It also reports whether it has put any back.
//
// A URI gets those of the stored URI under the same key that is shown as it is, or else of the one at its place in the list.
// That may have another host or user: see [OnlyTunes].
func KeepPasswords(value, stored json.RawMessage) (merged json.RawMessage, kept bool) {
	old := map[string][]uriParts{}
	rewriteURIs(stored, func(key string, _ int, uri uriParts) uriParts {
		old[key] = append(old[key], uri)
		return uri
	})
	merged = rewriteURIs(value, func(key string, place int, uri uriParts) uriParts {
		candidates := old[key]
		same := func(other uriParts) bool { return other.withoutPasswords().String() == uri.withoutPasswords().String() }
		if i := slices.IndexFunc(candidates, same); i >= 0 && (place >= len(candidates) || !same(candidates[place])) {
			place = i
		}
		if place >= len(candidates) {
			return uri
		}
		from := candidates[place]
		if uri.user != nil && uri.password == nil && from.password != nil {
			uri.password, kept = from.password, true
		}
		if same(from) && !slices.ContainsFunc(uri.options, hasName(keyPasswordOption)) {
			kept = kept || len(from.options) > len(uri.options)
			uri.options = from.options
		}
		if i := slices.IndexFunc(from.options, hasName(keyPasswordOption)); i >= 0 &&
			slices.ContainsFunc(uri.options, hasName("keyfile")) && !slices.ContainsFunc(uri.options, hasName(keyPasswordOption)) {
			uri.options, kept = append(uri.options, from.options[i]), true
		}
		return uri
	})
	return merged, kept
}

// tuningKeys change how a link carries messages, but not which messages, from where or to where.
var tuningKeys = []string{
	"ack-mode", "reconnect-delay", "prefetch-count", "src-prefetch-count", "max-hops", "consumer-tag", "src-consumer-name",
	"add-forward-headers", "dest-add-forward-headers", "add-timestamp-header", "dest-add-timestamp-header",
}

// OnlyTunes reports whether a value differs from a stored one in nothing but passwords and such settings as the prefetch.
// After any other change, the stored passwords and key files would reach something that they were not given for.
func OnlyTunes(value, stored json.RawMessage) bool {
	essence := func(value json.RawMessage) (t field.Table) {
		_ = t.UnmarshalJSON(WithoutPasswords(value)) // nothing is left of a value that is no object
		return slices.DeleteFunc(t, func(e field.Entry) bool { return slices.Contains(tuningKeys, e.Name) })
	}
	return essence(value).Equal(essence(stored))
}
