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

// unobeyedVariables have no effect. Those for TLS stop the start unless it is set up in another way, as they stop RabbitMQ's own image.
var unobeyedVariables = []struct {
	names, reason string
	forTLS        bool
}{
	{"SSL_CERTFILE SSL_KEYFILE SSL_CACERTFILE SSL_VERIFY SSL_FAIL_IF_NO_PEER_CERT", "write listeners.ssl.default, listeners.tcp = none and ssl_options.* in rabbitmq.conf, and unset it", true},
	{"MANAGEMENT_SSL_CERTFILE MANAGEMENT_SSL_KEYFILE MANAGEMENT_SSL_CACERTFILE MANAGEMENT_SSL_VERIFY MANAGEMENT_SSL_FAIL_IF_NO_PEER_CERT", "write management.ssl.* in rabbitmq.conf, and unset it", true},
	{"VM_MEMORY_HIGH_WATERMARK", "set WARREN_MEMORY_WATERMARK or WARREN_MEMORY_LIMIT", false},
	{"USERNAME PASSWORD VHOST", "a new cluster takes RABBITMQ_DEFAULT_USER, RABBITMQ_DEFAULT_PASS and RABBITMQ_DEFAULT_VHOST", false},
	{"DIST_PORT", "peers use the ports in rpc-addr and gossip-addr", false},
	{"PID_FILE", "Warren writes none, and rabbitmqctl wait needs none", false},
	{"FEATURE_FLAGS", "those that Warren has are always enabled", false},
	{"USE_LONGNAME CTL_ERL_ARGS IO_THREAD_POOL_SIZE DISTRIBUTION_BUFFER_SIZE MAX_NUMBER_OF_PROCESSES PLUGINS_DIR", forErlang, false},
}

func otherVariables(t *translation) {
	for _, row := range unobeyedVariables {
		for name := range strings.FieldsSeq(row.names) {
			if e := t.variable(name); e != nil && row.forTLS && !t.hasNodeCertificate() {
				t.refuse(e, "%s", row.reason)
			} else if e != nil {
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
