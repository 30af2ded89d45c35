package terminal

import (
	"bufio"
	"io"
	"strings"

	"github.com/rivo/uniseg"
)

// maxColumnWidth keeps one long cell from pushing the other rows' columns off the screen.
const maxColumnWidth = 60

// Table writes rows in columns, aligned by the width that their text takes on a screen.
func Table(w io.Writer, rows [][]string) error {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			if width := uniseg.StringWidth(Escape(cell)); width <= maxColumnWidth {
				widths[i] = max(widths[i], width)
			}
		}
	}
	out := bufio.NewWriter(w)
	for _, row := range rows {
		gap := 0 // written only when a cell follows it
		for i, cell := range row {
			cell = Escape(cell)
			if cell != "" {
				_, _ = out.WriteString(strings.Repeat(" ", gap) + cell) // Flush reports the error
				gap = 0
			}
			gap += max(0, widths[i]-uniseg.StringWidth(cell)) + 2
		}
		_ = out.WriteByte('\n')
	}
	return out.Flush()
}

// Tabs writes rows with a tab between cells, for cut and awk. A tab within a cell is escaped.
func Tabs(w io.Writer, rows [][]string) error {
	out := bufio.NewWriter(w)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Escape(cell)
		}
		_, _ = out.WriteString(strings.Join(cells, "\t") + "\n") // Flush reports the error
	}
	return out.Flush()
}
