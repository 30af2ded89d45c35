// Package rabbitconf turns a set-up that was written for RabbitMQ into values for the flags of warren serve.
// A set-up is rabbitmq.conf with conf.d, the RABBITMQ_ variables, and the files beside them.
//
// Every key comes to one of three ends. A section (see sections) takes it and sets a flag. Or the table
// in keys.go says that it is harmless, and it is reported as ignored. Or it is a fault, which stops the
// start: that is so for a key that bears on access or data, and for one that nobody knows, as in RabbitMQ.
//
// Invariant: no Note holds a value, since any value may be a secret.
package rabbitconf

import "fmt"

// Home is the folder of RabbitMQ's user, which has its data and its cookie.
const Home = "/var/lib/rabbitmq"

// DefaultDir is where RabbitMQ's settings are, unless a node is told.
const DefaultDir = "/etc/rabbitmq"

// Options say where to look, and what is settled already.
type Options struct {
	// Dir is RabbitMQ's /etc/rabbitmq. File, unless it is "", takes the place of its rabbitmq.conf.
	Dir, File string
	// Getenv returns "" for a variable that is not set.
	Getenv   func(name string) string
	Hostname string
	// CookieFiles are where Erlang's cookie may be. The first that exists is read, and only under peer discovery.
	CookieFiles []string
	// Own lists the flags that Warren's own settings have set. These win.
	Own []string
	// Shared lists those among them that came from a RABBITMQ_ variable.
	Shared []string
	// RPCPort and GossipPort are the default ports for peers.
	RPCPort, GossipPort string
	// FindsVolume says that the node is in Warren's image, and looks for its volume itself.
	FindsVolume bool
}

// A Setup is what RabbitMQ's settings come to.
type Setup struct {
	// Files are those that were read.
	Files    []string
	Settings []Setting
	// Ignored keys have no effect. Warnings are of keys that have one, which may not be the one that was meant.
	Ignored, Warnings []Note
	// With any Faults, the node must not start.
	Faults []Note
}

// A Source is a key and where it was written: a file with its line, or a variable.
type Source struct{ Place, Key string }

func (s Source) String() string {
	if s.Place == "" || s.Key == "" {
		return s.Place + s.Key
	}
	return s.Place + ": " + s.Key
}

// A Setting is the value for a flag.
type Setting struct {
	Source
	Flag, Value string
}

// A Note says something of a key.
type Note struct {
	Source
	Reason string
}

func (n Note) Error() string { return fmt.Sprintf("%s: %s", n.Source, n.Reason) }

// sections each take the keys of one subject. To obey more keys, add one here, and take their rows out of keys.go.
// A section may look at what those before it have set.
var sections = []func(*translation){
	amqpListeners, managementListeners, metricsListeners, certificateLogins,
	bootDefinitions, firstUser, loopbackUsers, anonymousUser, authMechanisms, authBackends, mqttListeners, stompListeners,
	resourceLimits, clientLimits, logging, nodeName, peerDiscovery, peerInterface, otherVariables,
}

// Read reads the set-up. It finds all faults, and not only the first.
func Read(options Options) Setup {
	t := &translation{Options: options, entries: map[string]*entry{}}
	t.readVariablesFile()
	t.readConfigFiles()
	t.readErlangArguments()
	t.readPlugins()
	t.translate()
	return t.Setup
}

func (t *translation) translate() {
	for _, section := range sections {
		section(t)
	}
	t.judgeRest()
}
