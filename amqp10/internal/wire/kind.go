package wire

// A Kind is a primitive type, whichever of its encodings a value has.
type Kind uint8

// The primitive types.
const (
	NullKind Kind = iota
	BoolKind
	UbyteKind
	UshortKind
	UintKind
	UlongKind
	ByteKind
	ShortKind
	IntKind
	LongKind
	FloatKind
	DoubleKind
	DecimalKind
	CharKind
	TimestampKind
	UUIDKind
	BinaryKind
	StringKind
	SymbolKind
	ListKind
	MapKind
	ArrayKind
)

var kindNames = [...]string{
	"null", "boolean", "ubyte", "ushort", "uint", "ulong", "byte", "short", "int", "long", "float", "double",
	"decimal", "char", "timestamp", "uuid", "binary", "string", "symbol", "list", "map", "array",
}

// String is the type's name in the specification.
func (k Kind) String() string { return kindNames[k] }

// The format codes. The upper four bits of each give the width of its data, or of its size.
const (
	codeDescribed  = 0x00
	codeNull       = 0x40
	codeTrue       = 0x41
	codeFalse      = 0x42
	codeUint0      = 0x43
	codeUlong0     = 0x44
	codeList0      = 0x45
	codeUbyte      = 0x50
	codeByte       = 0x51
	codeSmallUint  = 0x52
	codeSmallUlong = 0x53
	codeSmallInt   = 0x54
	codeSmallLong  = 0x55
	codeBool       = 0x56
	codeUshort     = 0x60
	codeShort      = 0x61
	codeUint       = 0x70
	codeInt        = 0x71
	codeFloat      = 0x72
	codeChar       = 0x73
	codeDecimal32  = 0x74
	codeUlong      = 0x80
	codeLong       = 0x81
	codeDouble     = 0x82
	codeTimestamp  = 0x83
	codeDecimal64  = 0x84
	codeDecimal128 = 0x94
	codeUUID       = 0x98
	codeBinary8    = 0xa0
	codeString8    = 0xa1
	codeSymbol8    = 0xa3
	codeBinary32   = 0xb0
	codeString32   = 0xb1
	codeSymbol32   = 0xb3
	codeList8      = 0xc0
	codeMap8       = 0xc1
	codeList32     = 0xd0
	codeMap32      = 0xd1
	codeArray8     = 0xe0
	codeArray32    = 0xf0

	wide = 0x10 // the bit by which a code with a size of four bytes differs from its twin with a size of one
)

// kinds has NullKind for a code that is unknown.
var kinds = [256]Kind{
	codeTrue: BoolKind, codeFalse: BoolKind, codeBool: BoolKind,
	codeUbyte: UbyteKind, codeUshort: UshortKind,
	codeUint0: UintKind, codeSmallUint: UintKind, codeUint: UintKind,
	codeUlong0: UlongKind, codeSmallUlong: UlongKind, codeUlong: UlongKind,
	codeByte: ByteKind, codeShort: ShortKind, codeSmallInt: IntKind, codeInt: IntKind, codeSmallLong: LongKind, codeLong: LongKind,
	codeFloat: FloatKind, codeDouble: DoubleKind,
	codeDecimal32: DecimalKind, codeDecimal64: DecimalKind, codeDecimal128: DecimalKind,
	codeChar: CharKind, codeTimestamp: TimestampKind, codeUUID: UUIDKind,
	codeBinary8: BinaryKind, codeBinary32: BinaryKind, codeString8: StringKind, codeString32: StringKind,
	codeSymbol8: SymbolKind, codeSymbol32: SymbolKind,
	codeList0: ListKind, codeList8: ListKind, codeList32: ListKind, codeMap8: MapKind, codeMap32: MapKind,
	codeArray8: ArrayKind, codeArray32: ArrayKind,
}

// fixedSizes has the size of a value of a fixed width, with its code. It is 0 for all other codes.
var fixedSizes = func() (sizes [256]uint8) {
	widths := [16]uint8{0x5: 1, 0x6: 2, 0x7: 4, 0x8: 8, 0x9: 16}
	for code := range codeBinary8 {
		if kinds[code] != NullKind || code == codeNull {
			sizes[code] = 1 + widths[code>>4]
		}
	}
	return sizes
}()
