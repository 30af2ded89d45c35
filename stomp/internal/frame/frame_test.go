package frame

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

const testHeadBytes, testBodyBytes = 200, 100

// readAll returns the frames of a stream, and the error that ends it unless that is its end.
func readAll(r *Reader, source io.Reader) (frames []Frame, err error) {
	for {
		f, ok, err := r.Next()
		switch {
		case err != nil:
			return frames, err
		case ok:
			frames = append(frames, Frame{f.Command, slices.Clone(f.Headers), bytes.Clone(f.Body)})
		case r.Fill(source) != nil:
			return frames, nil
		}
	}
}

func describe(frames []Frame, err error) string {
	var lines []string
	for _, f := range frames {
		lines = append(lines, fmt.Sprintf("%s %q %q", f.Command, f.Headers, f.Body))
	}
	if err != nil {
		lines = append(lines, err.Error())
	}
	return strings.Join(lines, "; ")
}

func small(v Version) *Reader {
	return &Reader{Version: v, MaxHeadBytes: testHeadBytes, MaxBodyBytes: testBodyBytes}
}

var examples = []struct {
	version    Version
	text, want string
}{
	{V12, "\r\n\x00\nSEND\r\na:b:c\r\n\r\nbody\x00\nACK\n\n\x00", `SEND [{"a" "b:c"}] "body"; ACK [] ""`},
	{V12, "SEND\ncontent-length:3\ncontent-length:9\n\n\x00\n\x00\x00", `SEND [{"content-length" "3"} {"content-length" "9"}] "\x00\n\x00"`},
	{V12, "ACK\ncontent-length:9\n\n\x00", `ACK [{"content-length" "9"}] ""`},
	{V11, "SEND\n" + `a\cb: \\n\n\r` + "\n\n\x00", `SEND [{"a:b" " \\n\n\r"}] ""`},
	{V10, "SEND\n" + `a:  C:\temp ` + "\n\n\x00", `SEND [{"a" "C:\\temp "}] ""`},
	{V10, "CONNECT\n" + `passcode: \c` + "\n\n\x00STOMP\n" + `passcode:\c` + "\n\n\x00", `CONNECT [{"passcode" " \\c"}] ""; STOMP [{"passcode" ":"}] ""`},
	{V12, "SEND\n\n" + strings.Repeat("x", testBodyBytes) + "\x00", `SEND [] "` + strings.Repeat("x", testBodyBytes) + `"`},
	{V12, "SEND\n\nunfinished", ""},
	{V12, "SEND\n\n" + strings.Repeat("x", testBodyBytes+1), "message size is larger than configured max size 100"},
	{V12, "SEND\ncontent-length:101\n\n", "message size 101 is larger than configured max size 100"},
	{V12, "SEND\ncontent-length:-1\n\n", `the content-length "-1" is not a number of bytes`},
	{V12, "SEND\ncontent-length:1\n\nab", "the frame does not end after the 1 bytes that its content-length gives"},
	{V12, "SEND\na:" + strings.Repeat("x", testHeadBytes), "the headers of a frame are larger than 200 bytes"},
	{V12, "SEND\na:b\n\x00", "a frame has a NUL before the empty line that ends its headers"},
	{V12, "SEND\nsecret\n\n\x00", "header 1 of the SEND frame must be a name, a colon and a value"},
	{V12, "SEND\na:\\\n\n\x00", `header 1 of the SEND frame has a backslash that is not in \\, \c, \n or \r`},
	{V12, "GET ", ErrNoCommand.Error()},
	{V12, strings.Repeat("A", maxCommandBytes+1), ErrNoCommand.Error()},
}

func TestExamples(t *testing.T) {
	for _, e := range examples {
		if got := describe(readAll(small(e.version), strings.NewReader(e.text))); got != e.want {
			t.Errorf("%q gives\n%s, want\n%s", e.text, got, e.want)
		}
	}
}

func TestHeadersAreBoundedInNumber(t *testing.T) {
	_, err := readAll(&Reader{MaxHeadBytes: 1 << 20}, strings.NewReader("SEND\n"+strings.Repeat("a:\n", maxHeaders+1)+"\n\x00"))
	if err == nil || !strings.Contains(err.Error(), "more than 1000 headers") {
		t.Errorf("got %v", err)
	}
}

func TestBufferGrowsOnlyWithWhatArrivesAndShrinksAgain(t *testing.T) {
	const size = 3 << 20
	r := &Reader{MaxHeadBytes: testHeadBytes, MaxBodyBytes: size}
	if frames, err := readAll(r, strings.NewReader(fmt.Sprintf("SEND\ncontent-length:%d\n\n", size))); frames != nil || err != nil || len(r.buffer) != smallBufferBytes {
		t.Fatalf("the claim gave %v, %v and a buffer of %d bytes", frames, err, len(r.buffer))
	}
	body := strings.Repeat("012", size/3)
	frames, err := readAll(r, strings.NewReader(body+"\x00SEND\n\n"+body+"\x00ACK\n"))
	if err != nil || len(frames) != 2 || string(frames[0].Body) != body || string(frames[1].Body) != body {
		t.Fatalf("got %d frames and %v", len(frames), err)
	}
	r.Shrink()
	if len(r.buffer) != smallBufferBytes || string(r.Unread()) != "ACK\n" {
		t.Errorf("a buffer of %d bytes is left, with %q", len(r.buffer), r.Unread())
	}
}

// FuzzReader checks that a stream means the same however it is cut, and that no frame passes the limits.
func FuzzReader(f *testing.F) {
	for _, e := range examples {
		f.Add(uint8(e.version), []byte(e.text))
	}
	f.Fuzz(func(t *testing.T, version uint8, data []byte) {
		v := Version(version % 3)
		frames, err := readAll(small(v), bytes.NewReader(data))
		if whole, cut := describe(frames, err), describe(readAll(small(v), iotest.OneByteReader(bytes.NewReader(data)))); whole != cut {
			t.Fatalf("at once: %s\nbyte by byte: %s", whole, cut)
		}
		if slices.ContainsFunc(frames, func(f Frame) bool { return len(f.Body) > testBodyBytes }) {
			t.Fatalf("a body is too large: %s", describe(frames, err))
		}
	})
}

// FuzzAppend checks that any text stays one header of one frame, and is read back as it was wherever escapes allow.
func FuzzAppend(f *testing.F) {
	f.Add("a:b\\", " c\r\nack:d\n\n\x00\r", []byte("\x00body"))
	f.Add("name", `C:\new`, []byte{})
	f.Fuzz(func(t *testing.T, name, value string, body []byte) {
		if name == "" || name == ContentLength {
			return
		}
		sent := Frame{"MESSAGE", Headers{{name, value}, {"last", "1"}}, body}
		for _, v := range []Version{V10, V11, V12} {
			data := sent.Append(nil, v)
			got, err := readAll(&Reader{Version: v, MaxHeadBytes: len(data), MaxBodyBytes: len(body)}, bytes.NewReader(data))
			if err != nil || len(got) != 1 || len(got[0].Headers) != 2+min(len(body), 1) || got[0].Headers[1] != sent.Headers[1] || !bytes.Equal(got[0].Body, body) {
				t.Fatalf("%s: %q gives %s", v, data, describe(got, err))
			}
			if v > V10 && !strings.Contains(name+value, "\x00") && got[0].Headers[0] != sent.Headers[0] {
				t.Fatalf("%s: %q came back as %q", v, sent.Headers[0], got[0].Headers[0])
			}
		}
	})
}
