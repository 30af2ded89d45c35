package disk_test

import (
	"bytes"
	"testing"

	"github.com/warrenmq/warren/internal/disk"
)

func TestASealedRecordSurvivesAnyFlippedBit(t *testing.T) {
	for _, size := range []int{0, 1, 507, 508, 509, 1500} {
		record := bytes.Repeat([]byte("record"), 250)[:size]
		for offset := range disk.Seal(record) {
			sealed := disk.Seal(record)
			sealed[offset] ^= 1 << (offset % 8)
			got, corrected, ok := disk.Unseal(sealed)
			inParity := offset >= disk.ChecksumBytes+size
			if !ok || !bytes.Equal(got, record) || corrected == inParity {
				t.Fatalf("%d bytes with a flip at %d: intact %t, corrected %t", size, offset, ok, corrected)
			}
		}
	}
}

func TestUnsealRefusesAShortenedRecord(t *testing.T) {
	sealed := disk.Seal(bytes.Repeat([]byte("record"), 100))
	for length := range sealed {
		if _, _, ok := disk.Unseal(bytes.Clone(sealed[:length])); ok {
			t.Errorf("the first %d bytes of %d pass", length, len(sealed))
		}
	}
}
