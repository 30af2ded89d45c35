package settings

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// AddFileForm adds --NAME-file, which sets the flag NAME to what a file holds.
// That is how Docker and Kubernetes hand over secrets.
func AddFileForm(flags *pflag.FlagSet, name string) {
	flags.Var(&fileForm{of: flags.Lookup(name)}, name+"-file", "`file` that holds the value of --"+name)
}

type fileForm struct {
	of   *pflag.Flag
	path string
}

func (f *fileForm) Type() string   { return "string" }
func (f *fileForm) String() string { return f.path }

func (f *fileForm) Set(path string) error {
	text, err := readText(path)
	if err != nil {
		return err
	}
	if text = strings.TrimRight(text, "\r\n"); text == "" {
		return fmt.Errorf("%s is empty", path)
	}
	f.path = path
	return f.of.Value.Set(text)
}

// setting names what a flag sets, which a flag and its file form have in common.
func setting(flag *pflag.Flag) string {
	if form, ok := flag.Value.(*fileForm); ok {
		return form.of.Name
	}
	return flag.Name
}
