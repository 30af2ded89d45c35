package settings

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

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
	text, err := ReadText(path)
	if err != nil {
		return err
	}
	text = strings.TrimRight(text, "\r\n")
	if text == "" {
		return fmt.Errorf("%s is empty", path)
	}
	if err := CheckSecret(text); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	f.path = path
	return f.of.Value.Set(text)
}

// CheckSecret refuses a secret from a file if no client would send it as it stands there. Such faults
// are seldom meant and never seen, as after Windows's "echo secret > file", and to correct one would be a guess too.
func CheckSecret(text string) error {
	switch {
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return errors.New("the secret is not UTF-8 text: save it as UTF-8")
	case strings.TrimRightFunc(text, unicode.IsSpace) != text:
		return errors.New("the secret ends in white space, which would count as a part of it: remove that")
	}
	return nil
}

// setting names what a flag sets, which a flag and its file form have in common.
func setting(flag *pflag.Flag) string {
	if form, ok := flag.Value.(*fileForm); ok {
		return form.of.Name
	}
	return flag.Name
}

// Given lists the settings that a source has set, each by its plain flag even if its file form was used.
func Given(flags *pflag.FlagSet) (names []string) {
	flags.Visit(func(flag *pflag.Flag) { names = append(names, setting(flag)) })
	return names
}

// Shown returns a flag's value for people to read. That of a secret or a password is hidden.
func Shown(flag *pflag.Flag) string {
	if strings.HasSuffix(flag.Name, "-secret") || strings.HasSuffix(flag.Name, "-pass") {
		return "(hidden)"
	}
	text := flag.Value.String()
	if list, ok := flag.Value.(pflag.SliceValue); ok && flag.Value.Type() != "rows" {
		text = strings.Join(list.GetSlice(), ",")
	}
	if strings.HasPrefix(flag.Name, "auth-http-") { // a service may take its key in the query
		text = urlQuery.ReplaceAllString(text, "?(hidden)")
	}
	return urlLogin.ReplaceAllString(text, "://(hidden)@")
}

var urlLogin, urlQuery = regexp.MustCompile(`://[^/\s]*@`), regexp.MustCompile(`\?.*`)
