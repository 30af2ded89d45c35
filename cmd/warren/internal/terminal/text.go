// Package terminal writes for people: tables, progress, and untrusted text with its control characters escaped.
//
// Invariant: all text that it is given passes through Escape, so no name or body can steer a terminal or forge a line.
package terminal

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Escape spells out control characters and bytes that are not UTF-8 as Go
// would, so that text from elsewhere cannot steer a terminal.
func Escape(text string) string {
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

// OneLine renders an error, even a joined one, as one escaped line.
func OneLine(err error) string {
	return Escape(strings.ReplaceAll(err.Error(), "\n", "; "))
}

// Line writes one line, whatever text holds.
func Line(w io.Writer, text string) { fmt.Fprintln(w, Escape(text)) }

// Is reports whether w is a terminal.
func Is(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
