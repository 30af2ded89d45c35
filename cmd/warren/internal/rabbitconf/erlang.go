package rabbitconf

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/compat"
)

// Of Erlang terms, only LDAP queries are parsed. For the others, these expressions find just enough to tell what a file is about.
var (
	erlangComment = regexp.MustCompile(`%[^\r\n]*`)
	termsStart    = regexp.MustCompile(`^\s*\[\s*[{\]]`)
	// emptyTerms matches [] and [{rabbit, []}], once white space is gone.
	emptyTerms = regexp.MustCompile(`^(\[(\{\w+,\[\]\},?)*\]\.?)?$`)
	termName   = regexp.MustCompile(`\{\s*(\w+)\s*,`)
	atom       = regexp.MustCompile(`[a-z]\w*`)
	// erlangArgument is a word, or a quoted text or a list with spaces in it.
	erlangArgument = regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`)
)

// inPlaceOfTerm says what to write in rabbitmq.conf for a name in Erlang terms.
var inPlaceOfTerm = map[string]string{
	"tcp_listeners":            "listeners.tcp.default = PORT (or listeners.tcp = none)",
	"ssl_listeners":            "listeners.ssl.default = PORT",
	"ssl_options":              "ssl_options.certfile = FILE (and .keyfile, .cacertfile, .verify, .fail_if_no_peer_cert)",
	"loopback_users":           "loopback_users = none (or loopback_users.NAME = true)",
	"default_user":             "default_user = NAME",
	"default_pass":             "default_pass = PASSWORD",
	"default_vhost":            "default_vhost = NAME",
	"default_user_tags":        "default_user_tags.TAG = true",
	"default_permissions":      "default_permissions.configure = PATTERN (and .write, .read)",
	"default_queue_type":       "default_queue_type = TYPE",
	"load_definitions":         "load_definitions = FILE",
	"auth_mechanisms":          "auth_mechanisms.1 = NAME",
	"auth_backends":            "auth_backends.1 = NAME",
	"servers":                  "auth_ldap.servers.1 = HOST (and its other settings as auth_ldap.NAME)",
	"vhost_access_query":       "auth_ldap.queries.vhost_access = QUERY",
	"resource_access_query":    "auth_ldap.queries.resource_access = QUERY",
	"topic_access_query":       "auth_ldap.queries.topic_access = QUERY",
	"tag_queries":              "auth_ldap.queries.tags = LIST",
	"resource_server_id":       "auth_oauth2.resource_server_id = NAME (and its other settings as auth_oauth2.NAME)",
	"user_path":                "auth_http.user_path = URL (and its other settings as auth_http.NAME)",
	"cached_backend":           "auth_cache.cached_backend = NAME",
	"ssl_cert_login_from":      "ssl_cert_login_from = PART",
	"vm_memory_high_watermark": "vm_memory_high_watermark.relative = FRACTION (or .absolute = SIZE)",
	"disk_free_limit":          "disk_free_limit.absolute = SIZE (or .relative = MULTIPLE)",
	"heartbeat":                "heartbeat = SECONDS",
	"consumer_timeout":         "consumer_timeout = MILLISECONDS (for undefined, set WARREN_CONSUMER_TIMEOUT=none)",
	"channel_max":              "channel_max = NUMBER",
	"frame_max":                "frame_max = BYTES",
	"max_message_size":         "max_message_size = BYTES",
	"cluster_nodes":            "cluster_formation.classic_config.nodes.1 = rabbit@HOST",
	"listener":                 "management.tcp.port = PORT (or management.ssl.port)",
	"tcp_config":               "management.tcp.port = PORT",
	"ssl_config":               "management.ssl.port = PORT",
	"path_prefix":              "management.path_prefix = PATH",
	"inet_dist_use_interface":  interfaceKey + " = IP",
	"log":                      "log.console.level = LEVEL",
	"log_levels":               "log.console.level = LEVEL",
}

// isTermOf reports whether a name in inPlaceOfTerm or plainTerms has that meaning in an application.
// Plugins use the same names for other things: default_user of rabbitmq_mqtt is no administrator.
func isTermOf(application, name string) bool {
	switch name {
	case "listener", "tcp_config", "ssl_config", "path_prefix":
		return application == "rabbitmq_management"
	case "servers", "vhost_access_query", "resource_access_query", "topic_access_query", "tag_queries", "resource_server_id", "user_path", "cached_backend":
		return strings.HasPrefix(application, "rabbitmq_auth_backend_")
	case "inet_dist_use_interface": // only the kernel has it
		return true
	case "load_definitions":
		return application == "rabbitmq_management" || application == "rabbit"
	}
	return application == "rabbit"
}

// rowForTerm returns nil unless the application's settings have the names of its keys in rabbitmq.conf.
func rowForTerm(application, name string) *row {
	switch plugin := strings.TrimPrefix(application, "rabbitmq_"); plugin {
	case "rabbit":
		return rowFor(name)
	case "management", "management_agent", "prometheus", "stream":
		return rowFor(plugin + "." + name)
	}
	return nil
}

// isErlangTerms also holds for a file that has only Erlang's comments, or nothing.
func isErlangTerms(text string) bool {
	code := erlangComment.ReplaceAllString(text, "")
	return termsStart.MatchString(code) || strings.TrimSpace(code) == ""
}

func (t *translation) refuseErlangTerms(path, text string) {
	code := erlangComment.ReplaceAllString(text, "")
	if emptyTerms.MatchString(strings.Join(strings.Fields(code), "")) {
		return
	}
	var lines []string
	application := "rabbit"
	for _, match := range termName.FindAllStringSubmatch(code, -1) {
		if name := match[1]; name == "rabbit" || strings.HasPrefix(name, "rabbitmq_") {
			application = name
		} else if inPlaceOfTerm[name] != "" && isTermOf(application, name) {
			lines = appendNew(lines, inPlaceOfTerm[name])
		}
	}
	advice := "It has nothing that Warren knows: see whether the node can do without it, and remove the file"
	if len(lines) > 0 {
		advice = "Remove the file, and write in rabbitmq.conf: " + strings.Join(lines, "; ") + ". Warren knows no other setting in it"
	}
	start := len(lineBreak.FindAllString(code[:strings.IndexByte(code, '[')], -1)) + 1
	note(&t.Faults, Source{Place: fmt.Sprintf("%s:%d", path, start)}, "Warren does not read Erlang terms. %s", advice)
}

// readErlangArguments reads the variables that hold arguments for Erlang's runtime. Most only tune that. But
// "-rabbit heartbeat 30" is a setting, which wins over the files.
func (t *translation) readErlangArguments() {
	for _, name := range []string{"SERVER_ERL_ARGS", "SERVER_ADDITIONAL_ERL_ARGS", "SERVER_START_ARGS"} {
		variable := t.variable(name)
		if variable == nil {
			continue
		}
		for _, words := range erlangFlags(variable.value) {
			flag := &entry{Source: Source{variable.String(), words[0]}}
			switch {
			case words[0] == "-setcookie" && len(words) > 1:
				flag.value = strings.Trim(words[1], `"'`)
				t.cookie = flag
			case words[0] == "-rabbit" || strings.HasPrefix(words[0], "-rabbitmq_"):
				for pair := range slices.Chunk(words[1:], 2) {
					t.readErlangSetting(flag.Source, pair[0], strings.Join(pair[1:], ""))
				}
			case words[0] == "-kernel" && slices.Contains(words, "inet_dist_use_interface"):
				t.refuse(flag, "Warren does not read Erlang terms. Remove inet_dist_use_interface, and write in rabbitmq.conf: %s = IP", interfaceKey)
			case words[0] == "-config" || words[0] == "-conf" || words[0] == "-args_file" || words[0] == "-eval":
				t.refuse(flag, "Warren cannot tell what it would set: write that in rabbitmq.conf")
			default:
				t.ignore(variable, "its arguments for Erlang's runtime have no meaning here")
			}
		}
	}
}

// erlangFlags splits arguments into flags, each with the words that follow it. A term in brackets is one word.
func erlangFlags(arguments string) (flags [][]string) {
	arguments = strings.TrimSpace(arguments)
	for _, quote := range []string{`"`, "'"} { // Compose keeps those in NAME="value", if that is an item of a list
		if len(arguments) > 1 && strings.HasPrefix(arguments, quote) && strings.HasSuffix(arguments, quote) {
			arguments = arguments[1 : len(arguments)-1]
		}
	}
	depth := 0
	for _, word := range erlangArgument.FindAllString(arguments, -1) {
		switch last := len(flags) - 1; {
		case last < 0 || depth <= 0 && (word[0] == '-' || word[0] == '+'):
			flags, depth = append(flags, []string{word}), 0
		case depth > 0:
			flags[last][len(flags[last])-1] += word
		default:
			flags[last] = append(flags[last], word)
		}
		if word[0] != '"' {
			depth += strings.Count(word, "[") + strings.Count(word, "{") - strings.Count(word, "]") - strings.Count(word, "}")
		}
	}
	return flags
}

// plainTerms are the settings whose number, word or text can be taken as the value of a key.
var plainTerms = map[string]string{
	"heartbeat": "heartbeat", "consumer_timeout": "consumer_timeout", "channel_max": "channel_max", "frame_max": "frame_max",
	"max_message_size": "max_message_size", "connection_max": "connection_max", "cluster_name": "cluster_name",
	"disk_free_limit": "disk_free_limit.absolute", "vm_memory_high_watermark": "vm_memory_high_watermark.relative",
	"load_definitions": "load_definitions", "path_prefix": "management.path_prefix", "default_queue_type": "default_queue_type",
	"default_user": "default_user", "default_pass": "default_pass", "default_vhost": "default_vhost",
}

var plainTerm = regexp.MustCompile(`^(?:<<)?"([^"\\]*)"(?:>>)?$|^([\w./]+)$`)

func (t *translation) readErlangSetting(flag Source, name, term string) {
	if atom.FindString(name) != name { // it may be a piece of a value
		note(&t.Faults, flag, "expected names of settings, each with its value")
		return
	}
	e := &entry{Source: Source{flag.Place, flag.Key + " " + name}}
	term = strings.Trim(term, "'")
	parts := plainTerm.FindStringSubmatch(term)
	application := strings.TrimPrefix(flag.Key, "-")
	row, known := rowForTerm(application, name), isTermOf(application, name)
	switch {
	case known && plainTerms[name] != "" && parts != nil:
		t.add(Source{flag.Place, plainTerms[name]}, parts[1]+parts[2])
	case slices.Contains(compat.ListenerPlugins, application): // most have the name of their key, and the others are unknown keys
		if parts != nil {
			term = parts[1] + parts[2]
		}
		t.add(Source{flag.Place, strings.TrimPrefix(application, "rabbitmq_") + "." + name}, term)
	case known && name == "loopback_users" && term == "[]":
		t.add(Source{flag.Place, name}, none)
	case known && (name == "log" || name == "log_levels"):
		t.ignore(e, "write %s in rabbitmq.conf", inPlaceOfTerm[name])
	case row != nil && !row.refused:
		t.ignore(e, "%s", row.reason)
	case known && inPlaceOfTerm[name] != "":
		t.refuse(e, "Warren does not read Erlang terms. Remove it, and write in rabbitmq.conf: %s", inPlaceOfTerm[name])
	default:
		t.refuse(e, "Warren does not know this setting: see whether the node can do without it, and remove it")
	}
}
