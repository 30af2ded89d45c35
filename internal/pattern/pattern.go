// Package pattern matches names against the regular expressions that operators
// write for RabbitMQ: unanchored, and with PCRE's look-around.
//
// Such an expression can take exponential time, so a match has a time limit.
// Its outcome therefore depends on the machine, and a replicated state machine
// must never ask for one.
package pattern

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/dlclark/regexp2/v2"

	"github.com/warrenmq/warren/internal/timetext"
)

const (
	// MaxBytes is the length of the longest expression.
	MaxBytes = 16 << 10

	timeLimit = 100 * time.Millisecond
)

// A Pattern is a regular expression. It is safe for concurrent use.
type Pattern struct {
	source   string
	compiled func() (*regexp2.Regexp, error)
}

// New does not look at the expression, so that it cannot fail: see Check.
func New(source string) *Pattern {
	return &Pattern{source, sync.OnceValues(func() (*regexp2.Regexp, error) {
		if len(source) > MaxBytes {
			return nil, fmt.Errorf("a pattern has %d bytes, and the limit is %d", len(source), MaxBytes)
		}
		// The RE2 option brings what PCRE has and .NET lacks: (?P<name>), [[:alpha:]] and an ASCII \d.
		compiled, err := regexp2.Compile(source, regexp2.RE2)
		if err != nil {
			return nil, fmt.Errorf("the pattern is not a valid regular expression: %.200s", err.Error())
		}
		compiled.MatchTimeout = timeLimit
		return compiled, nil
	})}
}

// Check reports why the expression is not valid.
func (p *Pattern) Check() error {
	_, err := p.compiled()
	return err
}

// MatchesAll reports whether the expression is one of the usual ways to say "anything".
func (p *Pattern) MatchesAll() bool { return p.source == ".*" || p.source == "^.*" || p.source == "" }

// Match reports whether the expression matches anywhere in text. It fails if
// the expression is not valid or takes too long.
func (p *Pattern) Match(text string) (bool, error) {
	if p.MatchesAll() {
		return true, nil
	}
	compiled, err := p.compiled()
	if err != nil {
		return false, err
	}
	matched, err := compiled.MatchString(text)
	if errors.Is(err, regexp2.ErrMatchTimeout) {
		// The limit is on the clock, so a harmless match runs into it if the process stalls.
		matched, err = compiled.MatchString(text)
	}
	if err != nil {
		return false, fmt.Errorf("the pattern '%.60s' backtracks too much: matching may take %s at most", p.source, timetext.Duration(timeLimit))
	}
	return matched, nil
}
