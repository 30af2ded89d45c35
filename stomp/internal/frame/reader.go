package frame

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

const (
	smallBufferBytes = 4 << 10
	// readAheadBytes is the buffer of a busy connection. Only a larger frame takes more.
	readAheadBytes = 128 << 10
)

// A Reader cuts a stream into frames. Its buffer grows only with the bytes that arrive, so a size that is
// merely claimed costs nothing, and it looks at no byte twice, however the stream is cut.
//
// Its exported fields may be changed between frames.
type Reader struct {
	Version                    Version
	MaxHeadBytes, MaxBodyBytes int

	buffer     []byte
	start, end int // of the unread bytes
	scanned    int // of those, how many are known not to end the head or the body

	next   Frame // whose head has been consumed, if it has a Command
	length int   // of its body
}

// Unread returns the bytes that have arrived and have not been consumed.
func (r *Reader) Unread() []byte { return r.buffer[r.start:r.end] }

// Next consumes a frame, if a whole one has arrived. Its body is valid until the next Fill or Shrink, and its
// list of headers until the next Next or Command. After an error, the stream is of no more use.
func (r *Reader) Next() (f Frame, ok bool, err error) {
	if ok, err := r.readHead(); !ok {
		return Frame{}, false, err
	}
	length, ok, err := r.findBody()
	if !ok {
		return Frame{}, false, err
	}
	f, r.next = r.next, Frame{Headers: r.next.Headers[:0]}
	f.Body = r.Unread()[:length:length]
	r.consume(length + 1)
	return f, true, nil
}

// Command is that of the next frame, or "" until its head has arrived.
func (r *Reader) Command() string {
	_, _ = r.readHead() // Next meets the same error
	return r.next.Command
}

func (r *Reader) consume(n int) { r.start, r.scanned = r.start+n, 0 }

func (r *Reader) readHead() (ok bool, err error) {
	if r.next.Command != "" {
		return true, nil
	}
	r.start = r.end - len(bytes.TrimLeft(r.Unread(), "\r\n\x00")) // heartbeats, and the NULs that some clients add
	length, ok, err := r.findHead()
	if !ok {
		return false, err
	}
	f, err := parseHead(string(r.Unread()[:length]), r.Version, r.next.Headers)
	if err != nil {
		return false, err
	}
	if r.length, err = bodyLength(&f, r.MaxBodyBytes); err != nil {
		return false, err
	}
	r.next = f
	r.consume(length)
	return true, nil
}

// findHead looks for the empty line.
func (r *Reader) findHead() (length int, ok bool, err error) {
	data := r.Unread()
	if err := checkCommand(data); err != nil {
		return 0, false, err
	}
	for ; r.scanned < len(data); r.scanned++ {
		switch i := r.scanned; {
		case i >= r.MaxHeadBytes:
			return 0, false, fmt.Errorf("the headers of a frame are larger than %d bytes", r.MaxHeadBytes)
		case data[i] == 0:
			return 0, false, errors.New("a frame has a NUL before the empty line that ends its headers")
		case data[i] == '\n' && bytes.HasSuffix(bytes.TrimSuffix(data[:i], []byte{'\r'}), []byte{'\n'}):
			return i + 1, true, nil
		}
	}
	return 0, false, nil
}

// findBody looks for the NUL that ends the frame.
func (r *Reader) findBody() (length int, ok bool, err error) {
	data := r.Unread()
	if r.length != unknownLength {
		if len(data) > r.length && data[r.length] != 0 {
			return 0, false, fmt.Errorf("the frame does not end after the %d bytes that its content-length gives", r.length)
		}
		return r.length, len(data) > r.length, nil
	}
	data = data[:min(len(data), r.MaxBodyBytes+1)]
	if i := bytes.IndexByte(data[r.scanned:], 0); i >= 0 {
		return r.scanned + i, true, nil
	}
	r.scanned = len(data)
	if len(data) > r.MaxBodyBytes {
		return 0, false, fmt.Errorf("message size is larger than configured max size %d", r.MaxBodyBytes)
	}
	return 0, false, nil
}

// Full reports whether enough has been read ahead. Only a caller that needs the rest of a frame may Fill on.
func (r *Reader) Full() bool { return r.end-r.start >= readAheadBytes }

// Fill reads once from source.
func (r *Reader) Fill(source io.Reader) error {
	r.makeRoom()
	n, err := source.Read(r.buffer[r.end:])
	r.end += n
	if n > 0 {
		return nil // the next read reports the error again
	}
	return err
}

func (r *Reader) makeRoom() {
	size, unread := len(r.buffer), r.end-r.start
	switch {
	case size == 0:
		size = smallBufferBytes
	case size > readAheadBytes && unread < readAheadBytes: // the large frame has passed
		size = readAheadBytes
	case r.end == size && size < readAheadBytes:
		size *= 2
	case unread == size:
		size = min(2*size, max(size, r.MaxHeadBytes, r.MaxBodyBytes)+smallBufferBytes)
	}
	r.moveTo(size)
}

// moveTo puts the unread bytes at the front of a buffer of the given size.
func (r *Reader) moveTo(size int) {
	unread := r.Unread()
	if size != len(r.buffer) {
		r.buffer = make([]byte, size)
	} else if r.start == 0 {
		return
	}
	r.start, r.end = 0, copy(r.buffer, unread)
}

// Shrinkable reports whether Shrink would give memory back.
func (r *Reader) Shrinkable() bool {
	return len(r.buffer) > smallBufferBytes && r.end-r.start < smallBufferBytes
}

// Shrink goes back to a small buffer, if what is unread fits one.
func (r *Reader) Shrink() {
	if r.Shrinkable() {
		r.moveTo(smallBufferBytes)
	}
}
