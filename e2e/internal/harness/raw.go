package harness

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

// Method is a class id in the upper half and a method id in the lower half.
type Method uint32

func (m Method) String() string { return fmt.Sprintf("%d.%d", uint32(m)>>16, uint16(m)) }

// The methods that the raw tests use. Where the reply's id is the next one, m+1 names it.
const (
	ConnectionStart Method = 10<<16 | 10
	ConnectionTune  Method = 10<<16 | 30
	ConnectionOpen  Method = 10<<16 | 40
	ConnectionClose Method = 10<<16 | 50
	ChannelOpen     Method = 20<<16 | 10
	ChannelFlow     Method = 20<<16 | 20
	ChannelClose    Method = 20<<16 | 40
	ExchangeDeclare Method = 40<<16 | 10
	ExchangeDelete  Method = 40<<16 | 20
	ExchangeBind    Method = 40<<16 | 30
	ExchangeUnbind  Method = 40<<16 | 40
	QueueDeclare    Method = 50<<16 | 10
	QueueBind       Method = 50<<16 | 20
	QueuePurge      Method = 50<<16 | 30
	QueueDelete     Method = 50<<16 | 40
	BasicQos        Method = 60<<16 | 10
	BasicConsume    Method = 60<<16 | 20
	BasicCancel     Method = 60<<16 | 30
	BasicPublish    Method = 60<<16 | 40
	BasicReturn     Method = 60<<16 | 50
	BasicDeliver    Method = 60<<16 | 60
	BasicGet        Method = 60<<16 | 70
	BasicGetEmpty   Method = 60<<16 | 72
	BasicAck        Method = 60<<16 | 80
	BasicReject     Method = 60<<16 | 90
	ConfirmSelect   Method = 85<<16 | 10
)

// Frame types.
const (
	FrameMethod    = 1
	FrameHeader    = 2
	FrameBody      = 3
	FrameHeartbeat = 8
)

// ProtocolHeader opens an AMQP 0-9-1 connection.
const ProtocolHeader = "AMQP\x00\x00\x09\x01"

// Ticket is the reserved short that starts many methods.
const Ticket = uint16(0)

// Long is a long string. A plain string encodes as a short string.
type Long string

// Bits packs flags, the first in the lowest bit: Bits(0, 1) sets only the second.
func Bits(flags ...uint8) (b uint8) {
	for i, f := range flags {
		b |= f << i
	}
	return b
}

// Encode concatenates AMQP fields. A []byte is copied as it is. Tables may hold strings, booleans and tables.
func Encode(fields ...any) (b []byte) {
	for _, field := range fields {
		switch v := field.(type) {
		case string:
			b = append(append(b, byte(len(v))), v...)
		case Long:
			b = append(binary.BigEndian.AppendUint32(b, uint32(len(v))), v...)
		case Table:
			var entries []byte
			for key, value := range v {
				switch value := value.(type) {
				case string:
					entries = append(entries, Encode(key, byte('S'), Long(value))...)
				case bool:
					entries = append(entries, Encode(key, byte('t'), value)...)
				default:
					entries = append(entries, Encode(key, byte('F'), value.(Table))...)
				}
			}
			b = append(b, Encode(Long(entries))...)
		default:
			var err error
			if b, err = binary.Append(b, binary.BigEndian, v); err != nil {
				panic(err)
			}
		}
	}
	return b
}

// Frame encodes a frame.
func Frame(kind uint8, channel uint16, payload []byte) []byte {
	return Encode(kind, channel, Long(payload), byte(0xCE))
}

// MethodFrame encodes a method frame.
func MethodFrame(channel uint16, m Method, args ...any) []byte {
	return Frame(FrameMethod, channel, Encode(m, Encode(args...)))
}

// PublishFrame encodes basic.publish without flags.
func PublishFrame(channel uint16, exchange, key string) []byte {
	return MethodFrame(channel, BasicPublish, Ticket, exchange, key, Bits())
}

// HeaderFrame encodes a content header without properties.
func HeaderFrame(channel uint16, bodySize uint64) []byte {
	return Frame(FrameHeader, channel, Encode(uint16(60), uint16(0), bodySize, uint16(0)))
}

// BodyFrame encodes a content body frame.
func BodyFrame(channel uint16, body string) []byte { return Frame(FrameBody, channel, []byte(body)) }

// Fields decodes a frame's payload from front to back.
type Fields struct {
	e    *Env
	Rest []byte
}

func (f *Fields) take(n int) []byte {
	f.e.True(n <= len(f.Rest), "frame is %d bytes short", n-len(f.Rest))
	b := f.Rest[:n]
	f.Rest = f.Rest[n:]
	return b
}

// Uint decodes an unsigned integer of the given width in bytes.
func (f *Fields) Uint(width int) (n int) {
	for _, b := range f.take(width) {
		n = n<<8 | int(b)
	}
	return n
}

// Short decodes a short string.
func (f *Fields) Short() string { return string(f.take(f.Uint(1))) }

// Long decodes a long string, or a table as its bytes.
func (f *Fields) Long() string { return string(f.take(f.Uint(4))) }

// Tune holds the limits of connection.tune and connection.tune-ok.
type Tune struct{ ChannelMax, FrameMax, Heartbeat int }

// Raw is a connection on which the test writes and reads each frame itself.
type Raw struct {
	e      *Env
	socket net.Conn
	in     *bufio.Reader
}

// Socket opens a TCP connection to node 0 and sends nothing.
func (e *Env) Socket() *Raw {
	e.Helper()
	socket, err := net.DialTimeout("tcp", e.address(0), Patience)
	e.Must(err)
	e.Cleanup(func() { socket.Close() })
	e.Must(socket.SetDeadline(time.Now().Add(2 * Patience)))
	return &Raw{e, socket, bufio.NewReader(socket)}
}

// Raw opens a connection with 16 channels, 8192-byte frames and no heartbeats, and channel 1 on it.
func (e *Env) Raw() *Raw {
	e.Helper()
	return e.RawTuned(Tune{16, 8192, 0})
}

// RawTuned is Raw with other limits.
func (e *Env) RawTuned(limits Tune) *Raw {
	e.Helper()
	r := e.Socket()
	r.Login()
	r.Open(limits, e.Vhost)
	r.Expect(0, ConnectionOpen+1)
	r.Call(1, ChannelOpen, "")
	return r
}

// Greet sends the protocol header and returns the fields of connection.start.
func (r *Raw) Greet() *Fields {
	r.e.Helper()
	r.Write([]byte(ProtocolHeader))
	return r.Expect(0, ConnectionStart)
}

// StartOk sends connection.start-ok. The only capability it announces is authentication_failure_close.
func (r *Raw) StartOk(mechanism, response string) {
	r.e.Helper()
	properties := Table{"capabilities": Table{"authentication_failure_close": true}}
	r.Send(0, ConnectionStart+1, properties, mechanism, Long(response), "en_US")
}

// Login authenticates with PLAIN and returns the limits that the broker proposes.
func (r *Raw) Login() Tune {
	r.e.Helper()
	r.Greet()
	r.StartOk("PLAIN", "\x00"+r.e.Username()+"\x00"+r.e.Password())
	f := r.Expect(0, ConnectionTune)
	return Tune{f.Uint(2), f.Uint(4), f.Uint(2)}
}

// Open sends connection.tune-ok and connection.open.
func (r *Raw) Open(limits Tune, vhost string) {
	r.e.Helper()
	r.Write(MethodFrame(0, ConnectionTune+1, uint16(limits.ChannelMax), uint32(limits.FrameMax), uint16(limits.Heartbeat)),
		MethodFrame(0, ConnectionOpen, vhost, "", Bits()))
}

// Write sends the chunks in one write.
func (r *Raw) Write(chunks ...[]byte) {
	r.e.Helper()
	buffers := net.Buffers(chunks)
	r.e.Must(Err(buffers.WriteTo(r.socket)))
}

// Send sends a method.
func (r *Raw) Send(channel uint16, m Method, args ...any) {
	r.e.Helper()
	r.Write(MethodFrame(channel, m, args...))
}

// Call sends m and expects m+1 as the very next frame.
func (r *Raw) Call(channel uint16, m Method, args ...any) *Fields {
	r.e.Helper()
	r.Send(channel, m, args...)
	return r.Expect(channel, m+1)
}

// Publish sends a message whose body, which must not be empty, fits one frame.
func (r *Raw) Publish(channel uint16, exchange, key, body string) {
	r.e.Helper()
	r.Write(PublishFrame(channel, exchange, key), HeaderFrame(channel, uint64(len(body))), BodyFrame(channel, body))
}

// Read returns the next frame, heartbeats included.
func (r *Raw) Read() (kind uint8, channel uint16, payload *Fields) {
	r.e.Helper()
	head := make([]byte, 7)
	r.e.Must(Err(io.ReadFull(r.in, head)))
	size := binary.BigEndian.Uint32(head[3:])
	r.e.True(size < 1<<24, "implausible frame header % x", head)
	rest := make([]byte, size+1)
	r.e.Must(Err(io.ReadFull(r.in, rest)))
	r.e.Equal("frame end", rest[size], byte(0xCE))
	return head[0], binary.BigEndian.Uint16(head[1:]), &Fields{r.e, rest[:size]}
}

// ExpectFrame checks the type and channel of the next frame other than a heartbeat.
func (r *Raw) ExpectFrame(kind uint8, channel uint16) *Fields {
	r.e.Helper()
	for {
		if k, c, f := r.Read(); k != FrameHeartbeat {
			r.e.True(k == kind && c == channel, "frame of type %d on channel %d (%q), want type %d on channel %d", k, c, f.Rest, kind, channel)
			return f
		}
	}
}

// Expect checks that the next frame is the method m and returns its arguments.
func (r *Raw) Expect(channel uint16, m Method) *Fields {
	r.e.Helper()
	f := r.ExpectFrame(FrameMethod, channel)
	got := Method(f.Uint(4))
	r.e.True(got == m, "method %v (%q), want %v", got, f.Rest, m)
	return f
}

// Content reads a content header and its body frames. It also returns the size of the largest body frame.
func (r *Raw) Content(channel uint16) (body string, largestFrame int) {
	r.e.Helper()
	header := r.ExpectFrame(FrameHeader, channel)
	r.e.Equal("content class and weight", []int{header.Uint(2), header.Uint(2)}, []int{60, 0})
	for size := header.Uint(8); len(body) < size; {
		part := r.ExpectFrame(FrameBody, channel).Rest
		body += string(part)
		largestFrame = max(largestFrame, len(part)+8)
	}
	return body, largestFrame
}

// Closed expects connection.close (on channel 0) or channel.close with the code and with a reply
// text that contains each of texts. It returns the method that the broker blames and sends no close-ok.
func (r *Raw) Closed(channel uint16, code int, texts ...string) Method {
	r.e.Helper()
	m := ChannelClose
	if channel == 0 {
		m = ConnectionClose
	}
	f := r.Expect(channel, m)
	r.e.checkReply(f.Uint(2), f.Short(), code, texts)
	return Method(f.Uint(4))
}

// Hangup waits for the broker to close the socket and returns what it sent until then.
func (r *Raw) Hangup() []byte {
	r.e.Helper()
	b, err := io.ReadAll(r.in)
	r.e.True(!errors.Is(err, os.ErrDeadlineExceeded), "the broker kept the socket open")
	return b
}

// Refused checks that the broker's next move is a connection.close with any code, or to hang up.
func (r *Raw) Refused() {
	r.e.Helper()
	if _, err := r.in.Peek(1); err != nil {
		r.e.True(!errors.Is(err, os.ErrDeadlineExceeded), "the broker kept the connection open")
		return
	}
	r.Expect(0, ConnectionClose)
}
