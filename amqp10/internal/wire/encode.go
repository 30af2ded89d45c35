package wire

import "math"

// Bool makes a boolean.
func Bool(b bool) Value {
	if b {
		return Value{code: codeTrue}
	}
	return Value{code: codeFalse}
}

// Ubyte makes an unsigned integer of 8 bits.
func Ubyte(n uint8) Value { return Value{code: codeUbyte, data: []byte{n}} }

// Ushort makes an unsigned integer of 16 bits.
func Ushort(n uint16) Value { return Value{code: codeUshort, data: be.AppendUint16(nil, n)} }

// Uint makes an unsigned integer of 32 bits.
func Uint(n uint32) Value { return Value{code: codeUint, data: be.AppendUint32(nil, n)} }

// Ulong makes an unsigned integer of 64 bits.
func Ulong(n uint64) Value { return Value{code: codeUlong, data: be.AppendUint64(nil, n)} }

// Byte makes a signed integer of 8 bits.
func Byte(n int8) Value { return Value{code: codeByte, data: []byte{byte(n)}} }

// Short makes a signed integer of 16 bits.
func Short(n int16) Value { return Value{code: codeShort, data: be.AppendUint16(nil, uint16(n))} }

// Int makes a signed integer of 32 bits.
func Int(n int32) Value { return Value{code: codeInt, data: be.AppendUint32(nil, uint32(n))} }

// Long makes a signed integer of 64 bits.
func Long(n int64) Value { return Value{code: codeLong, data: be.AppendUint64(nil, uint64(n))} }

// Float makes a floating-point number of 32 bits.
func Float(f float32) Value {
	return Value{code: codeFloat, data: be.AppendUint32(nil, math.Float32bits(f))}
}

// Double makes a floating-point number of 64 bits.
func Double(f float64) Value {
	return Value{code: codeDouble, data: be.AppendUint64(nil, math.Float64bits(f))}
}

// Timestamp makes a timestamp of Unix milliseconds.
func Timestamp(ms int64) Value {
	return Value{code: codeTimestamp, data: be.AppendUint64(nil, uint64(ms))}
}

// UUID makes a UUID.
func UUID(id [16]byte) Value { return Value{code: codeUUID, data: id[:]} }

// Binary makes a value that aliases data.
func Binary(data []byte) Value { return Value{code: codeBinary32, data: data} }

// String makes a string. What is not UTF-8 in s is replaced, since clients fail on it.
func String(s string) Value { return Value{code: codeString32, data: validUTF8([]byte(s))} }

// Symbol makes a symbol.
func Symbol(s string) Value { return Value{code: codeSymbol32, data: []byte(s)} }

// List makes a list.
func List(items ...Value) Value {
	data := be.AppendUint32(nil, uint32(len(items)))
	for _, item := range items {
		data = item.Append(data)
	}
	return Value{code: codeList32, data: data}
}

// Strings makes an array of strings.
func Strings(texts ...string) Value { return arrayOf(codeString32, texts, String) }

// Symbols makes an array of symbols.
func Symbols(texts ...string) Value { return arrayOf(codeSymbol32, texts, Symbol) }

// Maps makes an array of maps.
func Maps(maps ...Map) Value {
	return arrayOf(codeMap32, maps, func(m Map) Value {
		count, entries := m.Value().contents()
		return Value{data: append(be.AppendUint32(nil, uint32(count)), entries...)}
	})
}

// arrayOf takes a code with a size of four bytes, and a function that gives the data for that code.
func arrayOf[T any](code byte, items []T, encode func(T) Value) Value {
	data := append(be.AppendUint32(nil, uint32(len(items))), code)
	for _, item := range items {
		encoded := encode(item).data
		data = append(be.AppendUint32(data, uint32(len(encoded))), encoded...)
	}
	return Value{code: codeArray32, data: data}
}

// Described gives a value a descriptor, which is a ulong or a symbol.
func Described(descriptor, v Value) Value {
	v.descriptors = append(descriptor.Append([]byte{codeDescribed}), v.descriptors...)
	return v
}

// Append encodes the value.
func (v Value) Append(b []byte) []byte {
	b = append(b, v.descriptors...)
	switch {
	case v.code == 0:
		return append(b, codeNull)
	case v.code < codeBinary8:
		return append(append(b, v.code), v.data...)
	case v.code < codeList8:
		return append(appendSize(b, v.code&^wide, len(v.data)), v.data...)
	case v.code&wide == 0:
		return append(append(b, v.code, byte(len(v.data))), v.data...)
	}
	return append(be.AppendUint32(append(b, v.code), uint32(len(v.data))), v.data...)
}

// The functions below encode without allocating.

type text interface{ string | []byte }

// appendSize takes the code with a size of one byte, and widens it if need be.
func appendSize(b []byte, code byte, size int) []byte {
	if size <= math.MaxUint8 {
		return append(b, code, byte(size))
	}
	return be.AppendUint32(append(b, code|wide), uint32(size))
}

// AppendNull encodes null.
func AppendNull(b []byte) []byte { return append(b, codeNull) }

// AppendUint encodes an unsigned integer of 32 bits.
func AppendUint(b []byte, n uint32) []byte {
	switch {
	case n == 0:
		return append(b, codeUint0)
	case n <= math.MaxUint8:
		return append(b, codeSmallUint, byte(n))
	}
	return be.AppendUint32(append(b, codeUint), n)
}

// AppendLong encodes a signed integer of 64 bits.
func AppendLong(b []byte, n int64) []byte { return be.AppendUint64(append(b, codeLong), uint64(n)) }

// AppendTimestamp encodes Unix milliseconds.
func AppendTimestamp(b []byte, ms int64) []byte {
	return be.AppendUint64(append(b, codeTimestamp), uint64(ms))
}

// AppendString encodes a string, which the caller knows to be UTF-8.
func AppendString[T text](b []byte, s T) []byte {
	return append(appendSize(b, codeString8, len(s)), s...)
}

// AppendSymbol encodes a symbol.
func AppendSymbol[T text](b []byte, s T) []byte {
	return append(appendSize(b, codeSymbol8, len(s)), s...)
}

// AppendBinary encodes a binary.
func AppendBinary[T text](b []byte, data T) []byte {
	return append(AppendBinarySize(b, len(data)), data...)
}

// AppendBinarySize encodes a binary up to its content.
func AppendBinarySize(b []byte, size int) []byte { return appendSize(b, codeBinary8, size) }

// AppendDescriptor encodes a descriptor. The value that it describes must follow.
func AppendDescriptor(b []byte, d Descriptor) []byte {
	if d <= math.MaxUint8 {
		return append(b, codeDescribed, codeSmallUlong, byte(d))
	}
	return be.AppendUint64(append(b, codeDescribed, codeUlong), uint64(d))
}

// BeginCompound leaves space for the start of a list or a map. The caller appends the contents, and then
// calls EndList or EndMap with the length that b had before.
func BeginCompound(b []byte) []byte { return append(b, 0, 0, 0) }

// EndList completes a list of so many items.
func EndList(b []byte, start, items int) []byte {
	if items == 0 {
		return append(b[:start], codeList0)
	}
	return endCompound(b, start, codeList8, items)
}

// EndMap completes a map of so many entries.
func EndMap(b []byte, start, entries int) []byte { return endCompound(b, start, codeMap8, 2*entries) }

// endCompound moves the contents only if they are too large for a size of one byte.
func endCompound(b []byte, start int, code byte, count int) []byte {
	size := len(b) - start - 3
	if size < math.MaxUint8 {
		b[start], b[start+1], b[start+2] = code, byte(size+1), byte(count)
		return b
	}
	b = append(b, 0, 0, 0, 0, 0, 0)
	copy(b[start+9:], b[start+3:])
	b[start] = code | wide
	be.PutUint32(b[start+1:], uint32(size+4))
	be.PutUint32(b[start+5:], uint32(count))
	return b
}
