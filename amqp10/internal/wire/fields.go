package wire

import "math"

// Fields reads the fields of a described list in order. Those beyond its end are null. It keeps the first
// error, so that a decoder checks once, at its end.
type Fields struct {
	rest  []byte
	count int
	read  int // also beyond count
	of    Descriptor
	err   error
}

// Fields starts to read a described list.
func (v Value) Fields() Fields {
	f := Fields{of: v.Descriptor()}
	if v.Kind() != ListKind {
		f.err = Errorf(DecodeError, "%s must be a list, and is of type %s", f.of, v.Kind())
		return f
	}
	f.count, f.rest = v.contents()
	return f
}

// Next returns the next field.
func (f *Fields) Next() (v Value) {
	f.read++
	if f.read <= f.count {
		v, f.rest, _ = CutUnchecked(f.rest)
	}
	return v
}

func (f *Fields) skip(fields int) {
	for range fields {
		f.Next()
	}
}

func (f *Fields) fail(err error) {
	if f.err == nil {
		f.err = err
	}
}

// mismatch refuses the field that was read last, unless it is null.
func (f *Fields) mismatch(v Value, wanted string) {
	if !v.IsNull() {
		f.fail(Errorf(DecodeError, "field %d of %s must be %s, and the %s given is not", f.read, f.of, wanted, v.Type()))
	}
}

// nextIsNull is quicker than Next. Most fields of most frames are null.
func (f *Fields) nextIsNull() bool {
	return f.read >= f.count || len(f.rest) == 0 || f.rest[0] == codeNull
}

// skipNull passes over the next field if it is null, and reports whether it was.
func (f *Fields) skipNull() bool {
	if !f.nextIsNull() {
		return false
	}
	f.pass(min(len(f.rest), 1))
	return true
}

// pass goes on to the next field, and returns the encoding of this one, which has the given size.
func (f *Fields) pass(size int) (encoded []byte) {
	encoded, f.rest = f.rest[:size], f.rest[size:]
	f.read++
	return encoded
}

// required refuses a null as the next field.
func (f *Fields) required() *Fields {
	if f.nextIsNull() {
		f.fail(Errorf(DecodeError, "field %d of %s is mandatory", f.read+1, f.of))
	}
	return f
}

func (f *Fields) bool() bool {
	if f.skipNull() {
		return false
	}
	if code := f.rest[0]; code == codeTrue || code == codeFalse {
		f.pass(1)
		return code == codeTrue
	}
	v := f.Next()
	b, ok := v.Bool()
	if !ok {
		f.mismatch(v, "a boolean")
	}
	return b
}

// unsigned takes an integer of any type, since clients in languages that have only one are lax about it.
func (f *Fields) unsigned(limit uint64) (n uint64, set bool) {
	if f.skipNull() {
		return 0, false
	}
	if code := f.rest[0]; kinds[code] == UintKind && limit >= math.MaxUint32 && int(fixedSizes[code]) <= len(f.rest) { // nearly always
		for _, b := range f.pass(int(fixedSizes[code]))[1:] {
			n = n<<8 | uint64(b)
		}
		return n, true
	}
	v := f.Next()
	if n, ok := v.Uint(); ok && n <= limit {
		return n, true
	}
	f.mismatch(v, "an unsigned integer within its range")
	return 0, false
}

func (f *Fields) choice(last uint8) Optional[uint8] {
	n, set := f.unsigned(uint64(last))
	return Optional[uint8]{uint8(n), set}
}

func (f *Fields) ushort() Optional[uint16] {
	n, set := f.unsigned(math.MaxUint16)
	return Optional[uint16]{uint16(n), set}
}

func (f *Fields) uint() Optional[uint32] {
	n, set := f.unsigned(math.MaxUint32)
	return Optional[uint32]{uint32(n), set}
}

func (f *Fields) ulong() uint64 {
	n, _ := f.unsigned(math.MaxUint64)
	return n
}

func (f *Fields) text() string {
	v := f.Next()
	text, ok := v.Text()
	if !ok {
		f.mismatch(v, "a string or a symbol")
	}
	return string(text)
}

func (f *Fields) binary() []byte {
	v := f.Next()
	if v.Kind() != BinaryKind {
		f.mismatch(v, "a binary")
		return nil
	}
	return v.data
}

// symbols reads a field that has one symbol or an array of them.
func (f *Fields) symbols() (symbols []string) {
	v := f.Next()
	if one, ok := v.Text(); ok {
		return []string{string(one)}
	}
	if v.Kind() != ArrayKind && v.Kind() != ListKind || f.tooMany(v.Len()) {
		f.mismatch(v, "symbols")
		return nil
	}
	for item := range v.Items() {
		text, ok := item.Text()
		if !ok {
			f.mismatch(v, "symbols")
			return nil
		}
		symbols = append(symbols, string(text))
	}
	return symbols
}

func (f *Fields) entries() (m Map) {
	if f.skipNull() {
		return nil
	}
	v := f.Next()
	if v.Kind() != MapKind || f.tooMany(v.Len()/2) {
		f.mismatch(v, "a map")
		return nil
	}
	for key, value := range v.Clone().Entries() {
		m = append(m, Entry{key, value})
	}
	return m
}

func (f *Fields) tooMany(count int) bool {
	if count > MaxCount {
		f.fail(Errorf(DecodeError, "field %d of %s has %d entries, and may have at most %d", f.read, f.of, count, MaxCount))
	}
	return count > MaxCount
}

// composite starts to read a field that is a described list. The caller passes its error on with fail.
func (f *Fields) composite(d Descriptor) (inner Fields, given bool) {
	v := f.Next()
	if v.Descriptor() != d {
		f.mismatch(v, d.String())
		return inner, false
	}
	return v.Fields(), true
}

// A list encodes the fields of a described list in order, and leaves out the nulls at its end. It is passed
// by value and takes four words, so that the compiler keeps it in registers.
type list struct {
	b            []byte
	start        uint32
	count, nulls uint8 // of all fields so far, and of the nulls at their end
}

func beginList(b []byte, d Descriptor) list {
	b = AppendDescriptor(b, d)
	return list{b: BeginCompound(b), start: uint32(len(b))}
}

func (l list) end() []byte {
	return EndList(l.b[:len(l.b)-int(l.nulls)], int(l.start), int(l.count-l.nulls))
}

// added takes l.b with one more field in it.
func (l list) added(b []byte) list { return list{b, l.start, l.count + 1, 0} }

func (l list) null() list { return list{AppendNull(l.b), l.start, l.count + 1, l.nulls + 1} }

func (l list) value(v Value) list { return l.added(v.Append(l.b)) }

func (l list) bool(b bool) list { return l.added(append(l.b, Bool(b).code)) }

func (l list) uint(n uint32) list { return l.added(AppendUint(l.b, n)) }

// The methods below write null for what is false, unset or empty.

func (l list) flag(b bool) list {
	if !b {
		return l.null()
	}
	return l.added(append(l.b, codeTrue))
}

func (l list) ubyte(n Optional[uint8]) list {
	if !n.Set {
		return l.null()
	}
	return l.added(append(l.b, codeUbyte, n.Value))
}

func (l list) ushort(n Optional[uint16]) list {
	if !n.Set {
		return l.null()
	}
	return l.added(be.AppendUint16(append(l.b, codeUshort), n.Value))
}

func (l list) optional(n Optional[uint32]) list {
	if !n.Set {
		return l.null()
	}
	return l.uint(n.Value)
}

func (l list) ulong(n Optional[uint64]) list {
	if !n.Set {
		return l.null()
	}
	return l.added(be.AppendUint64(append(l.b, codeUlong), n.Value))
}

func (l list) string(s string) list {
	if s == "" {
		return l.null()
	}
	return l.value(String(s))
}

func (l list) symbol(s string) list {
	if s == "" {
		return l.null()
	}
	return l.added(AppendSymbol(l.b, s))
}

// binary writes null only for nil.
func (l list) binary(data []byte) list {
	if data == nil {
		return l.null()
	}
	return l.added(AppendBinary(l.b, data))
}

func (l list) symbols(symbols []string) list {
	if len(symbols) == 0 {
		return l.null()
	}
	return l.value(Symbols(symbols...))
}

func (l list) entries(m Map) list {
	if len(m) == 0 {
		return l.null()
	}
	return l.added(m.append(l.b))
}
