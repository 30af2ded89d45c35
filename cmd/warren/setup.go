package main

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/container"
	"github.com/warrenmq/warren/cmd/warren/internal/rabbitconf"
	"github.com/warrenmq/warren/cmd/warren/internal/settings"
)

// A nodeSetup gathers the settings of a node from all their sources, for serve and for check-config.
type nodeSetup struct {
	config    broker.Config
	log       logSettings
	debugAddr string
	rabbitDir string
	// rabbit is what RabbitMQ's files and variables came to.
	rabbit rabbitconf.Setup
}

func (s *nodeSetup) register(flags *pflag.FlagSet) {
	flags.SortFlags = false
	settings.RegisterFile(flags)
	flags.StringVar(&s.rabbitDir, "rabbitmq-dir", "", "`folder` with rabbitmq.conf, conf.d and enabled_plugins, or none to read none of them (default "+rabbitconf.DefaultDir+")")
	registerNode(flags, &s.config)
	s.log.register(flags)
	flags.StringVar(&s.debugAddr, "debug-addr", "", "`address` for Go's profiles at /debug/pprof/, with no login (default off)")
}

// load fills in the flags that the command line and the variables have left out. It
// fails for Warren's own settings. What is wrong with RabbitMQ's is in s.rabbit.Faults.
func (s *nodeSetup) load(flags *pflag.FlagSet) error {
	if err := errors.Join(settings.CheckVariables(flags), settings.FromFile(flags, flags)); err != nil {
		return err
	}
	if err := s.loadRabbit(flags); err != nil {
		return err
	}
	tidyLists(&s.config)
	s.config = withPeerAddresses(s.config)
	return nil
}

func (s *nodeSetup) loadRabbit(flags *pflag.FlagSet) error {
	file := settings.RabbitFile(flags)
	dir, read := rabbitconf.Folder(s.rabbitDir, file)
	if !read {
		return nil
	}
	if dir == s.rabbitDir {
		if _, err := os.Stat(dir); err != nil {
			return errors.Join(errors.New("cannot read --rabbitmq-dir"), err)
		}
	}
	hostname, _ := os.Hostname() // without one, the node is in no list of peers
	options := rabbitconf.Options{Dir: dir, File: file, Getenv: os.Getenv, Hostname: hostname, Own: settings.Given(flags)}
	options.Shared, options.RPCPort, options.GossipPort = settings.GivenByRabbit(flags), rpcPort, gossipPort
	options.FindsVolume = container.FindsVolume(s.config.DataDir)
	for _, home := range []string{rabbitconf.Home, os.Getenv("HOME")} {
		if home != "" {
			options.CookieFiles = append(options.CookieFiles, filepath.Join(home, ".erlang.cookie"))
		}
	}
	s.rabbit = rabbitconf.Read(options)
	if len(s.rabbit.Faults) > 0 {
		return nil
	}
	for _, setting := range s.rabbit.Settings {
		if flags.Set(setting.Flag, setting.Value) != nil { // the error quotes the value
			s.rabbit.Faults = append(s.rabbit.Faults, rabbitconf.Note{Source: setting.Source, Reason: "its value does not suit the setting " + setting.Flag})
		}
	}
	return nil
}

// faults is nil if RabbitMQ's settings let the node start.
func (s *nodeSetup) faults() (err error) {
	for _, fault := range s.rabbit.Faults {
		err = errors.Join(err, fault)
	}
	return err
}

// report logs what became of RabbitMQ's settings.
func (s *nodeSetup) report(log *slog.Logger) {
	if len(s.rabbit.Files) > 0 {
		log.Info("read RabbitMQ's configuration; warren check-config lists what it sets", "files", s.rabbit.Files)
	}
	for _, note := range s.rabbit.Ignored {
		log.Warn("ignoring one of RabbitMQ's settings", "key", note.Key, "place", note.Place, "reason", note.Reason)
	}
	for _, note := range s.rabbit.Warnings {
		log.Warn("one of RabbitMQ's settings may not do what was meant", "key", note.Key, "place", note.Place, "reason", note.Reason)
	}
}

// files lists those that the node reads after its settings, and so as its own user. Most are empty.
func (s *nodeSetup) files() []string {
	c := s.config
	files := []string{c.TLSKeyFile, c.TLSCertFile, c.TLSIssuersFile, c.TLSClientCAFile}
	for _, port := range []broker.TLS{c.HTTPS, c.MetricsTLS, c.WebMQTTTLS, c.WebSTOMPTLS} {
		files = append(files, port.KeyFile, port.CertFile, port.IssuersFile, port.ClientCAFile)
	}
	directory, service := c.Logins.LDAP, c.Logins.HTTP
	files = append(files, directory.CAFile, directory.CertFile, directory.KeyFile, service.CAFile, service.CertFile, service.KeyFile)
	return append(append(files, c.Logins.OAuth.Files()...), c.DefinitionsFile)
}
