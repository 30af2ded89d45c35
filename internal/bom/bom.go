// Package bom reads text that begins with a byte order mark, as Windows saves it.
package bom

import (
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// toUTF8 drops the mark, and converts UTF-16. Text with no mark passes unchanged.
func toUTF8() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// NewReader returns r as UTF-8 with no mark.
func NewReader(r io.Reader) io.Reader { return transform.NewReader(r, toUTF8()) }

// Strip returns data as UTF-8 with no mark. If it has none, that is data itself and not a copy.
func Strip(data []byte) ([]byte, error) {
	if len(data) == 0 || data[0] < utf8.RuneSelf { // no mark begins with an ASCII byte
		return data, nil
	}
	text, _, err := transform.Bytes(toUTF8(), data)
	return text, err
}
