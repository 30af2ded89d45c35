package bridge

import (
	"testing"

	"github.com/warrenmq/warren/bridge/internal/link"
)

func TestALinkIsNotRunningAfterItsAttemptHasEnded(t *testing.T) {
	tr := tracker{status: Status{State: link.Running}, attempt: new(link.Attempt)}
	if state := tr.current().State; state != link.Running {
		t.Errorf("during its attempt it is %s", state)
	}
	tr.unfollow()
	if state := tr.current().State; state != link.Starting {
		t.Errorf("after its attempt it is %s", state)
	}
}
