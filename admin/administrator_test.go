package admin_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/broker"
)

func TestTheLastAdministratorStays(t *testing.T) {
	n := start(t, broker.Config{})
	hash := `"password_hash":"` + auth.HashPassword(auth.SHA256, "secret").Hash + `"`
	n.operator.do("PUT /api/users/root", `{`+hash+`,"tags":"administrator"}`).is(201)
	n.guest.do("DELETE /api/users/guest", "").is(204)
	root := n.guest.as("root", "secret")
	n.operator.do("PUT /api/users/certified", `{"tags":"administrator"}`).is(201) // with no password, it cannot use the API
	for _, by := range []caller{root, n.operator} {
		for _, change := range [][2]string{
			{"PUT /api/users/root", `{` + hash + `,"tags":"monitoring"}`},
			{"PUT /api/users/root", `{"tags":"administrator"}`},
			{"DELETE /api/users/root", ""},
			{"POST /api/users/bulk-delete", `{"users":["root"]}`},
		} {
			by.do(change[0], change[1]).is(400).mentions("last administrator")
		}
	}
	root.do("PUT /api/users/root", `{"password":"changed","tags":"administrator"}`).is(204)
}

func TestTwoAdministratorsCannotBothStepDown(t *testing.T) {
	n := start(t, broker.Config{})
	// Scripts delete guest before they add a user, and the control socket can always add one.
	n.guest.do("DELETE /api/users/guest", "").is(400)
	n.operator.do("DELETE /api/users/guest", "").is(204)

	const hash = `"password_hash":"kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR"`
	for range 5 {
		var both sync.WaitGroup
		for _, name := range []string{"ann", "bob"} {
			n.operator.do("PUT /api/users/"+name, fmt.Sprintf(`{%s,"tags":"administrator"}`, hash))
		}
		both.Go(func() { n.operator.do("PUT /api/users/ann", fmt.Sprintf(`{%s,"tags":""}`, hash)) })
		both.Go(func() { n.operator.do("DELETE /api/users/bob", "") })
		both.Wait()
		if users := n.operator.do("GET /api/users", "").body; gjson.Get(users, "#.tags|@flatten").Raw != `["administrator"]` {
			t.Fatalf("one administrator should be left among %s", users)
		}
	}
}

func TestAnImportLeavesAnAdministrator(t *testing.T) {
	n := start(t, broker.Config{})
	const demoted = `{"name":"guest","password":"guest","tags":"monitoring"}`
	n.guest.do("POST /api/definitions?report=true", `{"users":[`+demoted+`],"vhosts":[{"name":"v"}]}`).is(200).mentions("last administrator")
	n.guest.do("GET /api/vhosts/v", "").is(200)
	n.guest.do("GET /api/whoami", "").has("tags", `["administrator"]`)

	n.guest.do("POST /api/definitions", `{"users":[`+demoted+`,{"name":"ann","password":"secret","tags":"administrator"}]}`).is(204)
	n.guest.do("GET /api/whoami", "").has("tags", `["monitoring"]`)
}
