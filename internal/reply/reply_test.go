package reply

import (
	"errors"
	"fmt"
	"testing"
)

func TestErrorStartsWithItsCodesNameAndKeepsItsCodeWhenWrapped(t *testing.T) {
	err := Errorf(NotFound, "no queue '%s'", "100%d")
	if err.Error() != "NOT_FOUND - no queue '100%d'" {
		t.Errorf("got %q", err)
	}
	if !Is(fmt.Errorf("wrapped: %w", err), NotFound) || Is(err, AccessRefused) || Is(errors.New("NOT_FOUND"), NotFound) || Is(nil, NotFound) {
		t.Error("Is does not go by the code")
	}
}

func TestOnlyTheSpecificationsSoftErrorsSpareTheConnection(t *testing.T) {
	soft := map[Code]bool{200: true, 311: true, 312: true, 313: true, 403: true, 404: true, 405: true, 406: true}
	for code := range names {
		if code.Hard() == soft[code] {
			t.Errorf("%d %s: Hard is %v", uint16(code), code, code.Hard())
		}
	}
}
