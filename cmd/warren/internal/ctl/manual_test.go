package ctl

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// Whoever is on call pastes these. They may fail here for want of a queue or a node, but not for their spelling.
func TestCommandsForAlertsAreUnderstood(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/alerts.md")
	if err != nil {
		t.Fatal(err)
	}
	startNode(t)
	commands := regexp.MustCompile("warren (ctl [^`#\n]+)").FindAllStringSubmatch(string(page), -1)
	if len(commands) == 0 {
		t.Fatal("the page has no command")
	}
	for _, command := range commands {
		line := strings.ReplaceAll(command[1], "VHOST", "/")
		if got := run(t, line); strings.Contains(got, "exit 64:") {
			t.Errorf("$ warren %s\n%s", line, got)
		}
	}
}
