package boltstore

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/fxamacker/cbor/v2"
	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/codec"
)

// formatVersion is that of the records. The stable record's also covers the entries.
const formatVersion = 1

var (
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	decoding, _ = cbor.DecOptions{ExtraReturnErrors: cbor.ExtraDecErrorUnknownField}.DecMode()
)

// entryChecksum is what an entry has in Log.Extensions.
func entryChecksum(entry *raft.Log) []byte {
	fields := crc32.Checksum(codec.AppendUint(nil, entry.Index, entry.Term, uint64(entry.Type)), castagnoli)
	return binary.LittleEndian.AppendUint32(nil, crc32.Update(fields, castagnoli, entry.Data))
}

// seal puts a CRC-32C in front.
func seal(b []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, crc32.Checksum(b, castagnoli)), b...)
}

func intact(sealed []byte) bool {
	return len(sealed) > crc32.Size && binary.LittleEndian.Uint32(sealed) == crc32.Checksum(sealed[crc32.Size:], castagnoli)
}

// encode seals the version byte and a record in CBOR.
func encode[R stableRecord | snapshot](record R) []byte {
	b, _ := cbor.Marshal(record) // cannot fail for these types
	return seal(append([]byte{formatVersion}, b...))
}

func decode[R stableRecord | snapshot](file string, sealed []byte) (record R, err error) {
	if !intact(sealed) {
		return record, damaged("a record of %s fails its checksum", file)
	}
	if version := sealed[crc32.Size]; version != formatVersion {
		return record, fmt.Errorf("%s has format version %d: this release reads version %d", file, version, formatVersion)
	}
	if err := decoding.Unmarshal(sealed[crc32.Size+1:], &record); err != nil {
		return record, fmt.Errorf("%s holds a record that this release cannot read: %w", file, err)
	}
	return record, nil
}
