package httpauth

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/fault"
)

const password = "pass word"

func serve(t *testing.T, handler http.HandlerFunc) *Source {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	s, err := New(Config{UserURL: server.URL + "/user?key=1", ResourceURL: server.URL, Method: "get"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func say(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

func TestOnlyAllowLetsAnybodyIn(t *testing.T) {
	for _, c := range []struct {
		handler http.HandlerFunc
		refused bool
		reason  string
	}{
		{say("Deny\n"), true, "says deny"},
		{say("deny too\x1b late"), true, `"too\x1b late"`},
		{say("deny wrong: " + password), true, "holds the password"},
		{say("allowed"), false, "neither"},
		{say(""), false, "empty"},
		{say("allow " + strings.Repeat("x", maxAnswerBytes)), false, "more than 4096 bytes"},
		{func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.URL.String()) }, false, "neither"},
		{func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "allow", http.StatusInternalServerError) }, false, "answered 500"},
		{func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/other", http.StatusFound) }, false, "no redirect"},
		{func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, false, "/user: EOF"},
	} {
		id, err := serve(t, c.handler).Authenticate(t.Context(), auth.Login{Name: "ann", Secret: password})
		if id != nil || err == nil || fault.Is(err, fault.AccessRefused) != c.refused || !strings.Contains(err.Error(), c.reason) {
			t.Errorf("want %q, got %v, %v", c.reason, id, err)
		} else if strings.Contains(err.Error(), password) || strings.Contains(err.Error(), "pass+word") {
			t.Errorf("the password is in %q", err)
		}
	}
}

func TestALoginHasRabbitMQsFields(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if want := "key=1&client_id=c&password=pass+word&username=a%26b&vhost=v"; r.URL.RawQuery != want {
			t.Errorf("got %s", r.URL.RawQuery)
		}
		say("Allow Administrator  custom\n")(w, r)
	})
	id, err := s.Authenticate(t.Context(), auth.Login{Name: "a&b", Secret: password, Vhost: "v", ClientID: "c"})
	if err != nil || strings.Join(id.Tags, " ") != "administrator custom" {
		t.Errorf("got %v, %v", id, err)
	}
}

func TestAQuestionNeedsItsURLAndAPlainAllow(t *testing.T) {
	s := serve(t, say("allow nothing"))
	if err := s.Authorize(t.Context(), auth.Question{Subject: auth.TopicSubject}); !fault.Is(err, fault.AccessRefused) {
		t.Errorf("with no URL: %v", err)
	}
	if err := s.Authorize(t.Context(), auth.Question{Subject: auth.QueueSubject}); err == nil {
		t.Error("it was allowed")
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add("allow a b")
	f.Add("deny " + password)
	f.Fuzz(func(t *testing.T, answer string) {
		_, err := parseAnswer(answer, password)
		if err == nil && !strings.HasPrefix(strings.ToLower(strings.TrimSpace(answer)), "allow") {
			t.Errorf("%q allows", answer)
		}
		if err != nil && strings.Contains(err.Error(), password) {
			t.Errorf("the password is in %q", err)
		}
	})
}
