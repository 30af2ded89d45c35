package admin

import (
	"context"
	"errors"
	"net/http/httptest"
	"testing"
)

// A socket takes writes into a buffer, and fails only when that is flushed.
type socket struct {
	*httptest.ResponseRecorder
	err error
}

func (s socket) FlushError() error { return s.err }

func TestAnAnswerIsWholeOnlyIfItsClientWasThereToTheEnd(t *testing.T) {
	for name, c := range map[string]struct {
		leavesBefore, leavesAfter bool
		err                       error
		whole                     bool
	}{
		"stays":                  {whole: true},
		"leaves with its answer": {leavesAfter: true, whole: true},
		"has left":               {leavesBefore: true},
		"is cut off":             {err: errors.New("broken pipe")},
	} {
		ctx, leave := context.WithCancel(t.Context())
		w := &answerWriter{ResponseWriter: socket{httptest.NewRecorder(), c.err}, ctx: ctx}
		if c.leavesBefore {
			leave()
		}
		if _, err := w.writeEnd([]byte("[]")); err != nil {
			t.Fatal(err)
		}
		if c.leavesAfter {
			leave()
		}
		if whole := w.flushWhole(); whole != c.whole {
			t.Errorf("a client that %s: whole is %t", name, whole)
		}
		leave()
	}
}
