package linkspec

import (
	"fmt"
	"strings"
	"testing"
)

func TestAStandbysURLs(t *testing.T) {
	s, err := ParseStandby([]byte(`{"uri":["https://a%40b:s3cret%2F@east:15671/mq/","http://u:s3cret@[::1]"],"discard":true}`))
	if err != nil || !s.Discard || s.URLs[0].Base() != "https://east:15671/mq" || s.URLs[0].User != "a@b" || s.URLs[0].Password() != "s3cret/" {
		t.Fatalf("%+v, %v", s, err)
	}
	if shown := fmt.Sprintf("%v %+v %#v", s, s, s); strings.Contains(shown, "s3cret") {
		t.Errorf("it prints as %s", shown)
	}
	for value, cause := range map[string]string{
		`{}`: "'uri' is required", `{"uri":"amqp://u:s3cret@east"}`: "http://", `{"uri":"http://east"}`: "login", `{"uri":"http://u:s3cret@"}`: "host",
		`{"uri":"http://u:1/s3cret@east"}`: "percent-encoded", `{"uri":"http://u:s3cret@east","force":true}`: "not a key",
	} {
		if _, err := ParseStandby([]byte(value)); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: %v", value, err)
		}
	}
}

func FuzzParseStandby(f *testing.F) {
	f.Add([]byte(`{"uri":["https://u:p@east:15671/mq"],"cacertfile":"/ca.pem","discard":true}`))
	f.Fuzz(func(t *testing.T, value []byte) {
		s, err := ParseStandby(value)
		if err != nil {
			return
		}
		for _, u := range s.URLs {
			if u.Host == "" || u.User == "" || strings.Contains(u.Base(), "@") {
				t.Fatalf("it takes %v", u)
			}
		}
	})
}
