package diagnosis

import (
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/warrenmq/warren/internal/timetext"
)

func are(messages uint64) string { return countOf(messages, "message is", "messages are") }

func countOf(n uint64, one, several string) string {
	if n == 1 {
		return "1 " + one
	}
	return humanize.Comma(int64(n)) + " " + several
}

// quote escapes what is not printable, since a publisher chooses keys and IDs and they may be any bytes.
func quote(text string) string {
	quoted := strconv.Quote(text)
	return "'" + strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`) + "'"
}

func roughly(d time.Duration) string { return timetext.Duration(d.Round(time.Second)) }

func (e *checker) since(t time.Time) string { return roughly(e.Now.Sub(t)) }
