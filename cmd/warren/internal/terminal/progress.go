package terminal

import (
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	redrawInterval = 200 * time.Millisecond
	logInterval    = 2 * time.Second
	eraseLine      = "\r\x1b[K"
)

// Progress shows what status returns until stop is called: redrawn in place on a
// terminal, and as a line every few seconds elsewhere. The text should fit 80 columns.
func Progress(w io.Writer, status func() string) (stop func()) {
	interval, format, last := logInterval, "%s\n", ""
	if Is(w) {
		interval, format, last = redrawInterval, eraseLine+"%s", eraseLine
	}
	done := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				fmt.Fprintf(w, format, Escape(status()))
			case <-done:
				fmt.Fprint(w, last)
				return
			}
		}
	})
	return func() {
		close(done)
		drawing.Wait()
	}
}
