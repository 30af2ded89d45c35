// Package httpauth asks an HTTP service who may log in and what they may do, as RabbitMQ's HTTP back end does.
//
// The service answers 200 with "allow" or "deny". Tags may follow the allow of a login, and a reason any deny.
// Every other answer means that the service is failing, and allows nothing.
package httpauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/auth/internal/outbound"
)

const (
	maxAnswerBytes = 4 << 10
	maxCalls       = 32
)

// Config says where the service is.
type Config struct {
	// UserURL is asked about logins, and the others about rights. What has no URL is refused.
	UserURL, VhostURL, ResourceURL, TopicURL string
	// Method is "post", the default, or "get", which puts passwords in URLs.
	Method string
	// Timeout bounds one request. Default: 5 s.
	Timeout time.Duration
	// CAFile holds the authorities of the service's certificate. Default: the system's.
	CAFile string
	// CertFile and KeyFile are for a service that asks for a client's certificate.
	CertFile, KeyFile string
	// ServerName must be in the service's certificate. Default: the host of the URL.
	ServerName string
}

// A Source is an auth.Authorizer.
type Source struct {
	config Config
	client *http.Client
}

// New checks the settings, and asks the service nothing.
func New(config Config) (*Source, error) {
	switch {
	case config.UserURL == "":
		return nil, errors.New("it needs the URL for users")
	case config.Method != "" && config.Method != "get" && config.Method != "post":
		return nil, fmt.Errorf("the method must be get or post, not %q", config.Method)
	case config.Timeout < 0:
		return nil, fmt.Errorf("the timeout cannot be %v", config.Timeout)
	}
	if err := cmp.Or(
		checkURL("users", config.UserURL), checkURL("vhosts", config.VhostURL), checkURL("resources", config.ResourceURL), checkURL("topics", config.TopicURL),
	); err != nil {
		return nil, err
	}
	trust := outbound.TLS{CAFile: config.CAFile, CertFile: config.CertFile, KeyFile: config.KeyFile, ServerName: config.ServerName}
	client, err := outbound.NewClient(trust, maxCalls, nil)
	if err != nil {
		return nil, err
	}
	return &Source{config, client}, nil
}

func checkURL(subject, text string) error {
	if u, err := url.Parse(text); text != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return fmt.Errorf("the URL for %s must be like https://host/path", subject)
	}
	return nil
}

// Close closes the connections that are kept for later requests.
func (s *Source) Close() { s.client.CloseIdleConnections() }

// Traits implements auth.Source.
func (s *Source) Traits() auth.Traits {
	return auth.Traits{Name: auth.HTTP, Secrets: auth.AnySecret, Timeout: s.config.Timeout, MaxCalls: maxCalls}
}

// Authenticate implements auth.Source.
func (s *Source) Authenticate(ctx context.Context, login auth.Login) (*auth.Identity, error) {
	if login.Secret == "" {
		return nil, auth.Refuse("the password is empty")
	}
	return s.Lookup(ctx, login)
}

// Lookup implements auth.Source. A login with no secret is sent without the field "password".
func (s *Source) Lookup(ctx context.Context, login auth.Login) (*auth.Identity, error) {
	if login.Name == "" {
		return nil, auth.Refuse("the login has no user name")
	}
	fields := url.Values{"username": {login.Name}}
	addIfSet(fields, "password", login.Secret)
	addIfSet(fields, "vhost", login.Vhost)
	addIfSet(fields, "client_id", login.ClientID)
	rest, err := s.ask(ctx, s.config.UserURL, fields)
	if err != nil {
		return nil, err
	}
	return &auth.Identity{Name: login.Name, Tags: auth.ParseTags(strings.Fields(strings.ToLower(rest))...)}, nil
}

// Authorize implements auth.Authorizer.
func (s *Source) Authorize(ctx context.Context, q auth.Question) error {
	fields := url.Values{"username": {q.User}, "vhost": {q.Vhost}, "tags": {strings.Join(q.Tags, " ")}}
	addIfSet(fields, "client_id", q.ClientID)
	address := s.config.VhostURL
	if q.Subject == auth.VhostSubject {
		fields.Set("ip", "")
		if q.From.IsValid() {
			fields.Set("ip", q.From.Unmap().String())
		}
	} else {
		address = s.config.ResourceURL
		fields.Set("resource", q.Subject.String())
		fields.Set("name", q.Name)
		fields.Set("permission", q.Right.String())
	}
	if q.Subject == auth.TopicSubject {
		address = s.config.TopicURL
		fields.Set("routing_key", q.Key)
		fields.Set("variable_map.username", q.User)
		fields.Set("variable_map.vhost", q.Vhost)
		addIfSet(fields, "variable_map.client_id", q.ClientID)
	}
	if address == "" {
		return auth.Refuse("the settings have no URL at which to ask about this %s", q.Subject)
	}
	rest, err := s.ask(ctx, address, fields)
	if rest != "" {
		return errors.New(`the service has put words after "allow", which only the answer to a login may have`)
	}
	return err
}

func addIfSet(fields url.Values, name, value string) {
	if value != "" {
		fields.Set(name, value)
	}
}

// ask returns what follows "allow".
func (s *Source) ask(ctx context.Context, address string, fields url.Values) (rest string, err error) {
	request, err := s.newRequest(ctx, address, fields.Encode())
	if err != nil {
		return "", err
	}
	body, err := outbound.Fetch(s.client, request, maxAnswerBytes)
	if err != nil {
		return "", err
	}
	return parseAnswer(string(body), fields.Get("password"))
}

func (s *Source) newRequest(ctx context.Context, address, form string) (*http.Request, error) {
	if s.config.Method == "get" {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err == nil {
			request.URL.RawQuery = strings.TrimPrefix(request.URL.RawQuery+"&"+form, "&")
		}
		return request, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(form))
	if err == nil {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		// This sends no header. It lets the request be repeated if the service has just closed an idle connection.
		request.Header["Idempotency-Key"] = nil
	}
	return request, err
}

// parseAnswer quotes nothing but a reason, since a service that fails may repeat the request.
func parseAnswer(answer, password string) (rest string, err error) {
	words := strings.Fields(answer)
	if len(words) == 0 {
		return "", errors.New("the service's answer is empty")
	}
	rest = strings.Join(words[1:], " ")
	switch verdict := strings.ToLower(words[0]); {
	case verdict == "allow":
		return rest, nil
	case verdict != "deny":
		return "", errors.New(`the service's answer begins with neither "allow" nor "deny"`)
	case rest == "":
		return "", auth.Refuse("the service says deny")
	case password != "" && (strings.Contains(answer, password) || strings.Contains(rest, password) || strings.Contains(answer, url.QueryEscape(password))):
		return "", auth.Refuse("the service says deny, with a reason that holds the password")
	}
	return "", auth.Refuse("the service says deny: %.200q", rest)
}
