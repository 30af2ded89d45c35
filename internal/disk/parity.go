package disk

import "crypto/subtle"

// Parity lets a reader undo slight damage without another copy of the data. It is the XOR of the data's
// stripes, which are as long as the parity itself.
const (
	stripes        = 64
	minParityBytes = 8
)

// ParityBytes is the length of the parity for so much data: about a 64th, and a multiple of 8.
func ParityBytes(dataBytes int) int {
	return (dataBytes + stripes*minParityBytes - 1) / (stripes * minParityBytes) * minParityBytes
}

// AddParity folds data into parity, which starts as zeros.
func AddParity(parity, data []byte) {
	for len(data) > 0 {
		data = data[subtle.XORBytes(parity, parity, data):]
	}
}

// Correct undoes one stretch of damage of up to half the parity's length, and reports whether data is
// then intact. Parity tells which bits are wrong but not in which stripe, so each place is tried against
// the caller's checksum. If none passes, data is left as it was.
func Correct(data, parity []byte, intact func() bool) bool {
	width := len(parity)
	syndrome := make([]byte, width, 2*width)
	copy(syndrome, parity)
	AddParity(syndrome, data)
	if subtle.ConstantTimeCompare(syndrome, make([]byte, width)) == 1 {
		return false
	}
	syndrome = append(syndrome, syndrome...) // for the places that straddle two stripes
	for start := 0; start < len(data); start += width / 2 {
		place, wrong := data[start:], syndrome[start%width:][:width]
		subtle.XORBytes(place, place, wrong)
		if intact() {
			return true
		}
		subtle.XORBytes(place, place, wrong)
	}
	return false
}
