package bridge

import (
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	concealed = "***"
	// minUnmistakable is the length from which a password is concealed even inside a word. A shorter one, such as
	// "a", would leave no text to read.
	minUnmistakable = 6
	maxReasonBytes  = 1000
)

// uriPassword matches up to the last @ of a word, since a password that was not escaped may hold one.
var uriPassword = regexp.MustCompile(`(://[^\s:/@]*:)\S*@`)

// conceal is for what the link reports. It leaves a password that is also a name in the link's ends, such as its
// user's, since concealing the name would tell that it is the password.
func (p *plan) conceal(text string) string {
	if text == "" {
		return ""
	}
	shown := strings.Join(slices.Concat(p.From.URIs, p.To.URIs, []string{p.From.String(), p.To.String()}), " ")
	return conceal(text, slices.DeleteFunc(slices.Clone(p.Secrets), func(secret string) bool {
		return secret == "" || concealWord(shown, secret) != shown
	}))
}

// conceal takes passwords out of an error's text, where a library or the far side may have put them, and bounds it.
func conceal(text string, secrets []string) string {
	for _, secret := range secrets {
		for _, form := range formsOf(secret) {
			text = concealWord(text, form)
		}
	}
	text = uriPassword.ReplaceAllString(text, "${1}"+concealed+"@")
	if len(text) > maxReasonBytes {
		text = text[:maxReasonBytes] + "..."
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// formsOf returns the ways in which a password may be written.
func formsOf(secret string) []string {
	if secret == "" {
		return nil
	}
	quoted := strconv.Quote(secret)
	return []string{url.QueryEscape(secret), url.UserPassword("", secret).String()[1:], quoted[1 : len(quoted)-1], secret}
}

func concealWord(text, secret string) string {
	if len(secret) >= minUnmistakable {
		return strings.ReplaceAll(text, secret, concealed)
	}
	inWord := func(r rune, _ int) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	var out strings.Builder
	for i := 0; i < len(text); {
		if strings.HasPrefix(text[i:], secret) && !inWord(utf8.DecodeLastRuneInString(text[:i])) && !inWord(utf8.DecodeRuneInString(text[i+len(secret):])) {
			out.WriteString(concealed)
			i += len(secret)
		} else {
			out.WriteByte(text[i])
			i++
		}
	}
	return out.String()
}
