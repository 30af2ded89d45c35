package linkspec

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// StandbyName is the name of a vhost's one parameter of StandbyComponent.
const StandbyName = "standby"

// A Standby says which site a vhost follows. The vhost has the same name there.
type Standby struct {
	// URLs are those of the first site's nodes, in the order in which they are tried.
	URLs []APIURL
	// CACertFile, if it is not "", is a file on each node with the authorities to trust in place of the system's.
	CACertFile string
	// Discard allows the standby to delete the messages that the vhost held before it followed this site.
	Discard bool
}

// An APIURL is where a node has its HTTP API, with an administrator's login. It prints without the password.
type APIURL struct {
	Scheme, Host string
	Path         string // that comes before /api, escaped
	User         string
	password     *string // a pointer, so that not even printing by reflection shows it
}

// Password is the user's.
func (u APIURL) Password() string { return valueOr(u.password, "") }

// Base is the URL without its login.
func (u APIURL) Base() string { return u.Scheme + "://" + u.Host + u.Path }

func (u APIURL) String() string {
	return u.Scheme + "://" + url.User(u.User).String() + "@" + u.Host + u.Path
}

// ParseStandby reads the value of a standby's parameter.
func ParseStandby(value json.RawMessage) (s Standby, err error) {
	o := readObject(value)
	s.CACertFile, s.Discard = o.text("cacertfile"), o.flag("discard", false)
	texts := take(o, "uri", fmt.Sprintf("a URL, or a list of 1 to %d", MaxURIs), func(l uriList) bool { return 0 < len(l) && len(l) <= MaxURIs })
	if texts == nil {
		o.fail("'uri' is required")
	}
	for i, text := range valueOr(texts, nil) {
		u, err := parseAPIURL(text)
		if err != nil {
			o.fail("URL %d is not valid: %v", i+1, err)
		}
		s.URLs = append(s.URLs, u)
	}
	return s, o.finish("a standby")
}

func parseAPIURL(text string) (APIURL, error) {
	if !strings.HasPrefix(text, "http://") && !strings.HasPrefix(text, "https://") {
		return APIURL{}, errors.New("it must be that of a node's HTTP API, and start with http:// or https://")
	}
	parsed, err := url.Parse(text) // its errors quote the text
	// An @ after the host is the sign of a password with a /, a part of which would be shown as the path.
	if err != nil || strings.ContainsAny(text, " #?") || strings.Contains(parsed.Path, "@") {
		return APIURL{}, errors.New("it is malformed: in a user or a password, write / ? # @ % , and spaces percent-encoded")
	}
	password, given := parsed.User.Password()
	if !given || parsed.User.Username() == "" || parsed.Hostname() == "" {
		return APIURL{}, errors.New("it must have a host and an administrator's login, as in https://USER:PASSWORD@HOST:15671")
	}
	return APIURL{parsed.Scheme, parsed.Host, strings.TrimSuffix(parsed.EscapedPath(), "/"), parsed.User.Username(), &password}, nil
}
