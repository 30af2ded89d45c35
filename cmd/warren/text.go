package main

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// escape spells out control characters and bytes that are not UTF-8 as Go
// would, so that text from elsewhere cannot steer a terminal.
func escape(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		piece := text[:size]
		if !unicode.IsGraphic(r) || !utf8.ValidString(piece) {
			piece = strings.Trim(strconv.Quote(piece), `"`)
		}
		out.WriteString(piece)
		text = text[size:]
	}
	return out.String()
}

// oneLine renders an error, even a joined one, as one harmless line.
func oneLine(err error) string {
	return escape(strings.ReplaceAll(err.Error(), "\n", "; "))
}
