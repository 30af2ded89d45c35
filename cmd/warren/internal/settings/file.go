package settings

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"github.com/warrenmq/warren/internal/bom"
)

const (
	fileFlag = "config"
	// defaultFile is read if it exists, so that serve and ctl agree without being told.
	defaultFile  = "/etc/warren/warren.yaml"
	maxFileBytes = 1 << 20
	// None, in place of a path, turns off what the path is for.
	None = "none"
)

var formats = []string{"yaml", "yml", "toml", "json"}

// RegisterFile adds the flag that names the configuration file.
func RegisterFile(flags *pflag.FlagSet) {
	flags.String(fileFlag, "", "configuration `file`, in YAML, TOML or JSON (default "+defaultFile+", if it exists), or a rabbitmq.conf")
}

// RabbitFile returns the file that --config names if that is in one of RabbitMQ's formats, and otherwise "".
func RabbitFile(flags *pflag.FlagSet) string {
	path := flags.Lookup(fileFlag).Value.String()
	if extension := strings.ToLower(filepath.Ext(path)); extension != ".conf" && extension != ".config" {
		return ""
	}
	return path
}

// FromFile fills in flags from the file that their --config names. Its keys must all be among known.
func FromFile(flags, known *pflag.FlagSet) error {
	path := flags.Lookup(fileFlag).Value.String()
	if path == "" || RabbitFile(flags) != "" {
		if _, err := os.Stat(defaultFile); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		path = defaultFile
	}
	file, err := parse(path)
	if err == nil {
		err = applyFile(file, filepath.Dir(path), flags, known)
	}
	if err != nil {
		return fmt.Errorf("configuration file %s: %w", path, err)
	}
	return nil
}

func parse(path string) (*viper.Viper, error) {
	format := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
	if !slices.Contains(formats, format) {
		return nil, errors.New("its name must end in .yaml, .yml, .toml or .json, or in .conf for RabbitMQ's format")
	}
	text, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	file := viper.New()
	file.SetConfigType(format)
	err = file.ReadConfig(strings.NewReader(text))
	if invalid, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := invalid.Position()
		return nil, fmt.Errorf("line %d: %w", line, invalid)
	}
	if invalid, ok := errors.AsType[viper.ConfigParseError](err); ok {
		return nil, invalid.Unwrap()
	}
	return file, err
}

// ReadText reads UTF-8, or what a byte order mark announces.
func ReadText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(bom.NewReader(file), maxFileBytes+1))
	if len(text) > maxFileBytes {
		return "", fmt.Errorf("%s is over %d bytes", path, maxFileBytes)
	}
	return string(text), err
}

func applyFile(file *viper.Viper, dir string, flags, known *pflag.FlagSet) (err error) {
	keys := map[string]string{} // by flag
	for _, key := range slices.Sorted(slices.Values(file.AllKeys())) {
		name := flagName(key)
		meant, near := nearest(known, name)
		switch {
		case name == fileFlag:
			err = errors.Join(err, errors.New("it cannot name another with the key config"))
		case !near:
			err = errors.Join(err, fmt.Errorf("unknown key %q (the keys are the flags of warren serve)", key))
		case meant != name:
			err = errors.Join(err, fmt.Errorf("unknown key %q: did you mean %q?", key, meant))
		case keys[name] != "":
			err = errors.Join(err, fmt.Errorf("%q and %q are the same key", keys[name], key))
		}
		keys[name] = key
	}
	if err != nil {
		return err
	}
	return source{
		spell: func(flag string) string { return keys[flag] },
		values: func(flag *pflag.Flag) ([]string, error) {
			key, ok := keys[flag.Name]
			if !ok {
				return nil, nil
			}
			values, err := texts(file.Get(key), flag)
			// A path means the same from whichever folder serve or ctl is run.
			if kind, _ := pflag.UnquoteUsage(flag); len(values) == 1 && (kind == "file" || kind == "folder") && !filepath.IsAbs(values[0]) && values[0] != None {
				values[0] = filepath.Join(dir, values[0])
			}
			return values, err
		},
	}.apply(flags)
}

// texts turns what the file's parser made of a value back into what a flag takes.
func texts(value any, flag *pflag.Flag) ([]string, error) {
	_, isList := flag.Value.(pflag.SliceValue)
	switch value := value.(type) {
	case nil:
		return nil, nil
	case string:
		if value == "" {
			return nil, nil
		}
		return []string{value}, nil
	case []any:
		if !isList {
			return nil, errors.New("it takes one value, not a list")
		}
		var all []string
		for _, item := range value {
			some, err := texts(item, flag)
			if err != nil {
				return nil, err
			}
			all = append(all, some...)
		}
		return all, nil
	}
	if isList || flag.Value.Type() == "string" {
		// By now a password of 0123 has become 83, and one of 1e3 has become 1000.
		return nil, errors.New("it takes text: put the value in quotes")
	}
	if number, ok := value.(float64); ok {
		return []string{strconv.FormatFloat(number, 'f', -1, 64)}, nil
	}
	return []string{fmt.Sprint(value)}, nil
}
