package migrate

import (
	"testing"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/router/linkspec"
)

func TestASourceIsNotQuietBeforeItListsTheLinks(t *testing.T) {
	look := func(status string, connections ...management.Object) usage {
		link := management.Object{"upstream": management.JSON(upstreamPrefix + "1"), "status": management.JSON(status)}
		return new(Plan).usageIn(lists{connections: connections, links: []management.Object{link}})
	}
	properties := management.Object{"connection_name": management.JSON(linkspec.ConnectionPrefix + "x")}
	listed := look("running", management.Object{"client_properties": management.JSON(properties)})
	if !listed.isQuietSince(listed) {
		t.Error("a source with nothing but a link is not quiet")
	}
	for _, status := range []string{"starting", "running"} {
		if unlisted := look(status); unlisted.isQuietSince(unlisted) || listed.isQuietSince(unlisted) {
			t.Errorf("a source that does not list a %s link is quiet", status)
		}
	}
}
