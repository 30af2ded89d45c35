package disk

import (
	"encoding/binary"
	"hash/crc32"
)

// ChecksumBytes is the length of the checksum with which a sealed record begins.
const ChecksumBytes = 4

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Seal returns the record's CRC-32C in little-endian order, the record, and the parity of both.
func Seal(record []byte) []byte {
	n := ChecksumBytes + len(record)
	sealed := make([]byte, n+ParityBytes(n))
	binary.LittleEndian.PutUint32(sealed, crc32.Checksum(record, castagnoli))
	copy(sealed[ChecksumBytes:], record)
	AddParity(sealed[n:], sealed[:n])
	return sealed
}

// Unseal returns the record within what Seal made, and whether it is intact. If the checksum fails and
// the parity can undo the damage, it corrects sealed in place and says so.
func Unseal(sealed []byte) (record []byte, corrected, ok bool) {
	n := len(sealed)
	for n >= ChecksumBytes && n+ParityBytes(n) > len(sealed) {
		n--
	}
	if n < ChecksumBytes || n+ParityBytes(n) != len(sealed) {
		return nil, false, false
	}
	record = sealed[ChecksumBytes:n:n]
	intact := func() bool { return crc32.Checksum(record, castagnoli) == binary.LittleEndian.Uint32(sealed) }
	if intact() {
		return record, false, true
	}
	if Correct(sealed[:n], sealed[n:], intact) {
		return record, true, true
	}
	return nil, false, false
}
