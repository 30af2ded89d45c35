package field

// AppendWithout appends encoded entries, which have passed Check, but for those of one name. It also returns the bytes
// of the last such value, without a type or a length, or nil if there is none. They alias data.
func AppendWithout(b, data []byte, name string) (entries, value []byte) {
	for len(data) > 0 {
		key, rest, _ := cutName(data)
		_, raw, rest, _ := cutValue(rest)
		if string(key) == name {
			value = raw
		} else {
			b = append(b, data[:len(data)-len(rest)]...)
		}
		data = rest
	}
	return b, value
}

// AppendText appends an encoded entry whose value is a long string. The name has at most 255 bytes.
func AppendText(b []byte, name string, text []byte) []byte {
	b = append(append(b, byte(len(name))), name...)
	return append(be.AppendUint32(append(b, 'S'), uint32(len(text))), text...)
}
