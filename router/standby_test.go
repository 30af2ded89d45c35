package router_test

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/linkspec"
)

func TestAStandbysLinkChangesNothingAfterThePromotion(t *testing.T) {
	n, ctx := newNode(t), t.Context()
	parameter := router.Parameter{Vhost: "/", Component: linkspec.StandbyComponent, Name: linkspec.StandbyName, Value: []byte(`{}`)}
	n.must(errOf(n.PutParameter(ctx, parameter)))
	n.fails(n.View().CheckActive("/"), fault.NotAllowed, "is a standby")
	record := router.Standby{Vhost: "/", Since: n.View().StandbySince("/"), Site: 1, Through: 2, Administrators: []string{"chief"}}
	following := router.WhileStandby(ctx, "/", record.Since)
	n.must(n.NoteStandby(following, record))
	n.must(errOf(n.DeclareExchange(following, router.ExchangeDeclaration{Vhost: "/", Name: "x", Type: "direct"})))

	restored := newNode(t)
	restored.must(restored.section.Restore(bytes.NewReader(n.snapshot())))
	equal(t, "from a snapshot", reflect.DeepEqual(*restored.View().Standby("/"), record), true)

	n.must(n.DeleteParameter(ctx, "/", linkspec.StandbyComponent, linkspec.StandbyName))
	n.must(n.View().CheckActive("/"))
	n.fails(n.DeleteExchange(following, "/", "x", false), fault.PreconditionFailed, "no longer a standby")
	n.must(errOf(n.PutParameter(ctx, parameter)))
	n.fails(n.DeleteExchange(following, "/", "x", false), fault.PreconditionFailed, "no longer a standby")
	n.fails(n.NoteStandby(ctx, record), fault.PreconditionFailed, "no longer a standby")
}
