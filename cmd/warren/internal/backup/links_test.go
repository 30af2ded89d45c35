package backup

import (
	"strings"
	"testing"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

func TestLinksComeBackPausedWithTheirVhost(t *testing.T) {
	t.Parallel()
	n := start(t)
	putUpstream := func(name, uri string) {
		n.put(object{"value": object{"uri": uri}}, "parameters", "federation-upstream", "/", name)
	}
	hasUpstream := func(name, uri, paused string) {
		t.Helper()
		p, err := management.Get[management.Object](t.Context(), n.api, management.Path("parameters", "federation-upstream", "/", name))
		must(t, err)
		if !strings.Contains(string(p["value"]), uri) || string(p["paused"]) != paused {
			t.Errorf("upstream %s is %s, want %s with paused %s", name, p, uri, paused)
		}
	}
	n.declare("orders", nil)
	putUpstream("gone", "amqp://app:s3cret@eu.invalid")
	putUpstream("edited", "amqp://old.invalid")
	archive := n.backup(nil)
	n.delete("parameters", "federation-upstream", "/", "gone")
	putUpstream("edited", "amqp://new.invalid")

	n.restores(archive, only("orders"))
	if notes := n.restores(archive, Options{Vhost: "/"}, "create federation-upstream gone"); !strings.Contains(notes, "'gone' in vhost '/' is paused") {
		t.Errorf("the notes are %q", notes)
	}
	hasUpstream("gone", "eu.invalid", "true")
	hasUpstream("edited", "new.invalid", "false")
	file, err := exportDefinitions(t.Context(), n.api)
	if must(t, err); !strings.Contains(string(file), "app:s3cret@") {
		t.Errorf("the password has not come back: %s", file)
	}

	n.restores(archive, Options{}, "update federation-upstream edited")
	hasUpstream("edited", "old.invalid", "true")
}
