package rabbitconf

import (
	"cmp"
	"strings"

	"github.com/subosito/gotenv"
)

const variablePrefix = "RABBITMQ_"

// getenv drops the carriage return that a file of variables leaves on each, if it was saved on Windows.
func (t *translation) getenv(name string) string { return strings.TrimSuffix(t.Getenv(name), "\r") }

// variable returns RABBITMQ_NAME from the environment, or else from rabbitmq-env.conf, or nil.
func (t *translation) variable(name string) *entry {
	if value := t.getenv(variablePrefix + name); value != "" {
		return &entry{Source: Source{Key: variablePrefix + name}, value: value}
	}
	value := cmp.Or(t.fileVariables[variablePrefix+name], t.fileVariables[name])
	if value == "" {
		return nil
	}
	e := &entry{Source: Source{t.variablesPath, name}, value: value}
	if strings.Contains(value, "`") || strings.Contains(value, "$(") {
		t.refuse(e, "no shell runs this file: write out the command's result, or set %s in the environment", variablePrefix+name)
	}
	return e
}

// readVariablesFile reads rabbitmq-env.conf, which is a shell script, if it only sets variables.
func (t *translation) readVariablesFile() {
	t.variablesPath = t.pathOf("CONF_ENV_FILE", "rabbitmq-env.conf")
	if !exists(t.variablesPath) {
		return
	}
	text, _ := t.readText(t.variablesPath)
	variables, err := gotenv.StrictParse(strings.NewReader(text))
	if err != nil { // it quotes the line
		note(&t.Faults, Source{Place: t.variablesPath}, "no shell runs this file: it may hold only comments and lines such as NODENAME=rabbit@mq1")
	}
	t.fileVariables = variables
}

const forErlang = "it is for Erlang's runtime"

// unobeyedVariables have no effect.
var unobeyedVariables = []struct{ names, reason string }{
	{"VM_MEMORY_HIGH_WATERMARK", "set WARREN_MEMORY_WATERMARK or WARREN_MEMORY_LIMIT"},
	{"USERNAME PASSWORD VHOST", "a new cluster takes RABBITMQ_DEFAULT_USER, RABBITMQ_DEFAULT_PASS and RABBITMQ_DEFAULT_VHOST"},
	{"DIST_PORT", "peers use the ports in rpc-addr and gossip-addr"},
	{"PID_FILE", "Warren writes none, and rabbitmqctl wait needs none"},
	{"FEATURE_FLAGS", "those that Warren has are always enabled"},
	{"USE_LONGNAME CTL_ERL_ARGS IO_THREAD_POOL_SIZE DISTRIBUTION_BUFFER_SIZE MAX_NUMBER_OF_PROCESSES PLUGINS_DIR", forErlang},
}

// tlsVariables judges the variables for one port. They have no effect, and stop RabbitMQ's own image.
// Here each stops the start unless what it asks for is set in another way.
func (t *translation) tlsVariables(prefix, keys, flags, listeners string) {
	for _, v := range []struct {
		name, line string
		// asksNothing is the value that needs no counterpart.
		asksNothing  string
		counterparts []string
	}{
		{"CERTFILE", "certfile = FILE" + listeners, "", []string{flags + "-cert-file"}},
		{"KEYFILE", "keyfile = FILE", "", []string{flags + "-key-file"}},
		{"CACERTFILE", "cacertfile = FILE", "", []string{flags + "-issuers-file", flags + "-client-ca-file"}},
		{"VERIFY", "verify = verify_peer", "verify_none", []string{flags + "-client-ca-file"}},
		{"FAIL_IF_NO_PEER_CERT", "fail_if_no_peer_cert = true", "false", []string{flags + "-require-client-cert"}},
	} {
		switch e := t.variable(prefix + v.name); {
		case e == nil:
		case strings.EqualFold(e.value, v.asksNothing) || t.isSet(v.counterparts...):
			t.ignore(e, "TLS follows %s.* and Warren's own settings", keys)
		default:
			t.refuse(e, "it has no effect: unset it, and write in rabbitmq.conf: %s.%s", keys, v.line)
		}
	}
}

func otherVariables(t *translation) {
	t.tlsVariables("SSL_", "ssl_options", "tls", ", listeners.ssl.default = PORT and listeners.tcp = none")
	t.tlsVariables("MANAGEMENT_SSL_", "management.ssl", "https", "")
	for _, row := range unobeyedVariables {
		for name := range strings.FieldsSeq(row.names) {
			if e := t.variable(name); e != nil {
				t.ignore(e, "%s", row.reason)
			}
		}
	}
	for _, name := range []string{"MNESIA_BASE", "MNESIA_DIR", "QUORUM_DIR", "STREAM_DIR"} {
		if e := t.variable(name); e != nil {
			t.judgeDataFolder(e, e.Place == "" && strings.HasPrefix(name, "MNESIA"))
		}
	}
}

// judgeDataFolder deals with a variable that moves RabbitMQ's data. Warren's image follows some of
// those to their volume. With any other, its data would be off the volume that was meant for it.
func (t *translation) judgeDataFolder(e *entry, imageFollows bool) {
	const advice = "Warren keeps all its data in one folder: set WARREN_DATA_DIR to an empty one there"
	switch {
	case !t.FindsVolume || strings.HasPrefix(e.value, Home+"/"):
		t.ignore(e, "Warren keeps all its data in the folder that data-dir names")
	case !imageFollows:
		t.refuse(e, advice)
	}
}
