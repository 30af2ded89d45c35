package linkspec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	plainPort = 5672
	tlsPort   = 5671
	// keyPasswordOption is the query option with the password of a key file.
	keyPasswordOption = "password"
)

// A URI says how to reach one end of a link. It prints, logs and marshals without its passwords.
type URI struct {
	TLS bool
	// Host is in lower case, and an IPv6 address has no brackets. It is "" for this cluster.
	Host string
	Port int
	// Vhost is the default that the parser was given, if the URI names none.
	Vhost string
	// User is "" if the URI names none. AMQP 0-9-1 then logs in as guest, with the password guest.
	User string

	// These are files on the node that runs the link.
	CACertFile, CertFile, KeyFile string
	// ServerName takes the place of Host in the TLS handshake, unless it is "".
	ServerName string
	// SkipVerify is set by verify=verify_none.
	SkipVerify bool

	// Mechanisms are in order of preference: PLAIN, AMQPLAIN, EXTERNAL or ANONYMOUS. It is nil if none is given.
	Mechanisms []string
	// Heartbeat is nil if it is not given, and 0 for none.
	Heartbeat *time.Duration
	// These are 0 if they are not given.
	ConnectTimeout       time.Duration
	ChannelMax, FrameMax int
	// Hostname is for the open frame of AMQP 1.0, where "vhost:NAME" selects a vhost.
	Hostname string

	// The passwords are pointers, so that not even printing by reflection shows them.
	password, keyPassword *string
	shown                 string
}

// Local reports whether the URI means this cluster. A link acts there as its creator, whatever user the URI names.
func (u URI) Local() bool { return u.Host == "" }

// Address is the host and port, for dialling.
func (u URI) Address() string { return net.JoinHostPort(u.Host, strconv.Itoa(u.Port)) }

// Password returns the user's password, and whether the URI has one.
func (u URI) Password() (password string, given bool) {
	return valueOr(u.password, ""), u.password != nil
}

// KeyPassword returns the password of KeyFile, or "".
func (u URI) KeyPassword() string { return valueOr(u.keyPassword, "") }

// ReadsFiles reports whether the URI names files on the node.
func (u URI) ReadsFiles() bool { return u.CACertFile != "" || u.CertFile != "" || u.KeyFile != "" }

// String returns the URI as it was written, but without passwords.
func (u URI) String() string { return u.shown }

// MarshalText is String.
func (u URI) MarshalText() ([]byte, error) { return []byte(u.shown), nil }

var errEscaping = errors.New("it is malformed: in a user, a password or a vhost, write / ? # @ % and spaces percent-encoded")

// ParseURI reads an amqp:// or amqps:// URI with RabbitMQ's query options.
func ParseURI(text, defaultVhost string) (URI, error) {
	if !strings.HasPrefix(text, "amqp://") && !strings.HasPrefix(text, "amqps://") {
		return URI{}, errors.New("it must start with amqp:// or amqps://")
	}
	parsed, err := url.Parse(text) // its errors quote the text
	parts := splitURI(text)
	// An @ after the host is the sign of a password with a / or a ?, a part of which would be shown as the vhost.
	if err != nil || strings.ContainsAny(text, " #") || strings.Contains(parts.path, "@") || parts.user == nil && strings.Contains(text, "@") {
		return URI{}, errEscaping
	}
	u := URI{
		TLS: parsed.Scheme == "amqps", Host: strings.ToLower(parsed.Hostname()), Port: plainPort,
		Vhost: cmp.Or(strings.TrimPrefix(parsed.Path, "/"), defaultVhost), User: parsed.User.Username(), shown: parts.withoutPasswords().String(),
	}
	if password, given := parsed.User.Password(); given {
		u.password = &password
	}
	if u.TLS {
		u.Port = tlsPort
	}
	if port := parsed.Port(); port != "" {
		if u.Port, err = strconv.Atoi(port); err != nil || u.Port < 1 || u.Port > math.MaxUint16 {
			return URI{}, errors.New("its port must be from 1 to 65535")
		}
		u.Host = cmp.Or(u.Host, "localhost") // as in RabbitMQ, a port alone is reached over the network
	}
	if len(u.Vhost) > maxNameBytes {
		return URI{}, errors.New("its vhost is longer than 255 bytes")
	}
	options, err := url.ParseQuery(parsed.RawQuery)
	if err != nil {
		return URI{}, errors.New("its query is malformed")
	}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		for _, value := range options[name] {
			if err := u.setOption(name, value); err != nil {
				return URI{}, err
			}
		}
	}
	return u, nil
}

func (u *URI) setOption(name, value string) (err error) {
	number := func(most uint64) int {
		n, problem := strconv.ParseUint(value, 10, 64)
		if problem != nil || n > most {
			err = fmt.Errorf("its option '%s' must be an integer from 0 to %d", name, most)
		}
		return int(n)
	}
	word := func(words ...string) string {
		if !slices.Contains(words, strings.ToLower(value)) {
			err = fmt.Errorf("its option '%s' must be one of %s", name, strings.Join(words, ", "))
		}
		return strings.ToLower(value)
	}
	switch name {
	case "cacertfile":
		u.CACertFile = value
	case "certfile":
		u.CertFile = value
	case "keyfile":
		u.KeyFile = value
	case keyPasswordOption:
		u.keyPassword = &value
	case "verify":
		u.SkipVerify = word("verify_peer", "verify_none") == "verify_none"
	case "server_name_indication":
		if value != "disable" {
			u.ServerName = value
		}
	case "auth_mechanism":
		u.Mechanisms = append(u.Mechanisms, strings.ToUpper(word("plain", "amqplain", "external", "anonymous")))
	case "sasl": // AMQP 1.0's spelling
		if mechanism := word("plain", "external", "anon", "none"); mechanism == "plain" || mechanism == "external" {
			u.Mechanisms = append(u.Mechanisms, strings.ToUpper(mechanism))
		} else {
			u.Mechanisms = append(u.Mechanisms, "ANONYMOUS")
		}
	case "heartbeat":
		u.Heartbeat = new(time.Duration(number(math.MaxUint16)) * time.Second)
	case "idle_time_out":
		u.Heartbeat = new(time.Duration(number(math.MaxInt32)) * time.Millisecond)
	case "connection_timeout":
		u.ConnectTimeout = time.Duration(number(math.MaxInt32)) * time.Millisecond
	case "channel_max":
		u.ChannelMax = number(math.MaxUint16)
	case "frame_max", "max_frame_size":
		u.FrameMax = number(math.MaxInt32)
	case "hostname":
		u.Hostname = value
	case "fail_if_no_peer_cert", "depth", "versions", "customize_hostname_check", "transfer_limit_margin":
		// These tune Erlang's libraries, and have no effect here.
	default:
		err = errors.New("it has an unknown option: expected cacertfile, certfile, keyfile, password, verify, server_name_indication, " +
			"auth_mechanism, heartbeat, connection_timeout, channel_max or frame_max, or for AMQP 1.0 hostname, sasl, idle_time_out or max_frame_size")
	}
	return err
}

// uriParts are the text of a URI, cut so that its passwords can be taken out and put back while the rest stays as it was written.
type uriParts struct {
	scheme         string // with its "://"
	user, password *string
	host, path     string
	options        []string // each is "name=value"
}

func splitURI(text string) (p uriParts) {
	if scheme, rest, found := strings.Cut(text, "://"); found {
		p.scheme, text = scheme+"://", rest
	}
	text, query, hasQuery := strings.Cut(text, "?")
	if hasQuery {
		p.options = strings.Split(query, "&")
	}
	p.host = text
	if slash := strings.IndexByte(text, '/'); slash >= 0 {
		p.host, p.path = text[:slash], text[slash:]
	}
	if at := strings.LastIndexByte(p.host, '@'); at >= 0 {
		user, password, hasPassword := strings.Cut(p.host[:at], ":")
		p.user, p.host = &user, p.host[at+1:]
		if hasPassword {
			p.password = &password
		}
	}
	return p
}

func (p uriParts) String() string {
	text := p.scheme
	if p.user != nil {
		text += *p.user
		if p.password != nil {
			text += ":" + *p.password
		}
		text += "@"
	}
	text += p.host + p.path
	if len(p.options) > 0 {
		text += "?" + strings.Join(p.options, "&")
	}
	return text
}

// hasName returns a test for the options of one name, however that is escaped.
func hasName(name string) func(option string) bool {
	return func(option string) bool {
		escaped, _, _ := strings.Cut(option, "=")
		given, _ := url.QueryUnescape(escaped)
		return given == name
	}
}

func (p uriParts) withoutPasswords() uriParts {
	p.password, p.options = nil, slices.DeleteFunc(slices.Clone(p.options), hasName(keyPasswordOption))
	return p
}
