package broker_test

import (
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
)

// expectAnswer makes a request as guest, and checks the status and some parts of the answer.
func expectAnswer(t *testing.T, b *broker.Broker, method, path, body string, status int, parts ...string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, "http://guest:guest@"+b.HTTPAddr()+"/api/"+path, strings.NewReader(body))
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	must(t, err)
	if response.StatusCode != status {
		t.Errorf("%s %s: got %d %s, want %d", method, path, response.StatusCode, answer, status)
	}
	for _, part := range parts {
		if !strings.Contains(string(answer), part) {
			t.Errorf("%s %s: %s lacks %s", method, path, answer, part)
		}
	}
}

func TestANodeStartsWithAnEditedDefinitionsFile(t *testing.T) {
	t.Parallel()
	config := broker.Config{DataDir: t.TempDir(), HTTPAddr: "127.0.0.1:0", DefinitionsFile: filepath.Join(t.TempDir(), "shop.json"), Logger: quiet}
	save(t, config.DefinitionsFile, []byte(`{"queues": [{"vhost": "/", "name": "orders", "arguments": {"x-max-length": 10}}]}`))
	must(t, ready(t, config).Close())

	const edited = `{"queues": [{"vhost": "/", "name": "orders", "arguments": {"x-max-length": 20}}, {"vhost": "/", "name": "new"}]}`
	const difference = "'x-max-length' is '10', but '20' in the file"
	save(t, config.DefinitionsFile, []byte(edited))
	b := ready(t, config)
	ch, err := logIn(b, "guest:guest", "")
	must(t, err)
	_, err = ch.QueueDeclare("orders", true, false, false, false, amqp.Table{"x-max-length": 10})
	must(t, err)
	_, err = ch.QueueDeclarePassive("new", true, false, false, false, nil)
	must(t, err)
	expectAnswer(t, b, "GET", "errors", "", 200, `"definitions"`, "shop.json", difference)
	expectAnswer(t, b, "POST", "definitions", edited, 200, `"differences"`, difference)
	expectAnswer(t, b, "POST", "definitions?strict=true", edited, 400, "inequivalent arg 'x-max-length'")
}
