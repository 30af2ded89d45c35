// Package settings gives the flags that a command line left out their values
// from variables and from a configuration file.
//
// Flags are the one list of settings: a key or a variable is a flag's name, and
// the flag parses its value, so all three are checked alike. The first source
// that has a setting wins: flag, WARREN_ variable, RABBITMQ_ variable, file.
package settings

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"
)

const (
	prefix       = "WARREN"
	rabbitPrefix = "RABBITMQ"
	// sharedWithRabbit annotates a flag that RabbitMQ's variable of the same name also sets.
	sharedWithRabbit = "rabbitmq"
	// setByRabbit annotates one that such a variable did set.
	setByRabbit = "set-by-rabbitmq"
	// typoEdits is how far a name may be from a known one and still be taken for a slip.
	typoEdits = 2
)

// A source is one place that settings come from.
type source struct {
	// spell says how a flag is named there.
	spell func(flag string) string
	// values returns what to set a flag to: nothing if the source leaves it out.
	values func(*pflag.Flag) ([]string, error)
}

// apply sets the flags that no earlier source has.
func (s source) apply(flags *pflag.FlagSet) (err error) {
	taken := map[string]bool{}
	flags.VisitAll(func(flag *pflag.Flag) { taken[setting(flag)] = taken[setting(flag)] || flag.Changed })
	given := map[string]string{}
	flags.VisitAll(func(flag *pflag.Flag) {
		if taken[setting(flag)] || flag.Name == "help" {
			return
		}
		values, fault := s.values(flag)
		if len(values) > 0 {
			if other, both := given[setting(flag)]; both {
				values, fault = nil, fmt.Errorf("%s is set too: keep one", s.spell(other))
			}
			given[setting(flag)] = flag.Name
		}
		for _, value := range values {
			fault = errors.Join(fault, flags.Set(flag.Name, value))
		}
		if fault != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", s.spell(flag.Name), fault))
		}
	})
	return err
}

// FromVariables fills in flags from the environment. An empty variable counts as unset.
func FromVariables(flags *pflag.FlagSet) error {
	err := variables(prefix).apply(flags)
	own := Given(flags)
	err = errors.Join(err, variables(rabbitPrefix).apply(flags))
	flags.Visit(func(flag *pflag.Flag) {
		if !slices.Contains(own, setting(flag)) {
			_ = flags.SetAnnotation(flag.Name, setByRabbit, nil) // it fails only for an unknown flag
		}
	})
	return err
}

// GivenByRabbit lists the settings among Given that a RABBITMQ_ variable has set.
func GivenByRabbit(flags *pflag.FlagSet) (names []string) {
	flags.Visit(func(flag *pflag.Flag) {
		if _, set := flag.Annotations[setByRabbit]; set {
			names = append(names, setting(flag))
		}
	})
	return names
}

func variables(prefix string) source {
	environment := viper.New()
	environment.AutomaticEnv()
	spell := func(flag string) string { return variable(prefix, flag) }
	return source{spell, func(flag *pflag.Flag) ([]string, error) {
		// A file of variables that was saved on Windows leaves a carriage return on each.
		value := strings.TrimSuffix(environment.GetString(spell(flag.Name)), "\r")
		if _, shared := flag.Annotations[sharedWithRabbit]; value == "" || prefix == rabbitPrefix && !shared {
			return nil, nil
		}
		return []string{value}, nil
	}}
}

func variable(prefix, flag string) string {
	return prefix + "_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// ShareWithRabbit lets RABBITMQ_ variables set the named flag, and its file form if it has one.
func ShareWithRabbit(flags *pflag.FlagSet, name string) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if setting(flag) == name {
			_ = flags.SetAnnotation(flag.Name, sharedWithRabbit, nil) // it fails only for an unknown flag
		}
	})
}

// CheckVariables refuses a WARREN_ variable that is a slip away from one of flags. Others
// must pass: they may be another command's, and Kubernetes sets some for a Service named warren.
func CheckVariables(flags *pflag.FlagSet) (err error) {
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		name, _, _ := strings.Cut(entry, "=")
		rest, ours := strings.CutPrefix(name, prefix+"_")
		if !ours {
			continue
		}
		if meant, ok := nearest(flags, flagName(rest)); ok && variable(prefix, meant) != name {
			err = errors.Join(err, fmt.Errorf("unknown variable %s: did you mean %s?", name, variable(prefix, meant)))
		}
	}
	return err
}

// flagName reads data_dir, DATA_DIR and a key dir nested under data as data-dir.
func flagName(key string) string {
	return strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(key))
}

func nearest(flags *pflag.FlagSet, name string) (meant string, ok bool) {
	least := typoEdits + 1
	flags.VisitAll(func(flag *pflag.Flag) {
		if edits := levenshtein.ComputeDistance(name, flag.Name); edits < least && flag.Name != "help" {
			least, meant = edits, flag.Name
		}
	})
	return meant, least <= typoEdits
}
