package settings

import (
	"errors"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"
)

// Size makes a flag's value of a number of bytes, which may have a unit.
func Size[N int | int64 | uint64](bytes *N) pflag.Value { return size[N]{bytes} }

type size[N int | int64 | uint64] struct{ bytes *N }

func (s size[N]) Type() string { return "size" }

func (s size[N]) String() string {
	if *s.bytes == 0 {
		return "0"
	}
	return strings.NewReplacer(".0 ", "", " ", "").Replace(humanize.IBytes(uint64(*s.bytes)))
}

func (s size[N]) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	// The library drops commas, which would make 15 GB of 1,5GB.
	if err != nil || N(n) < 0 || uint64(N(n)) != n || strings.Contains(text, ",") {
		return errors.New("it must be a size such as 4096, 512MiB or 1.5GB")
	}
	*s.bytes = N(n)
	return nil
}
