package certificate

import (
	"cmp"
	"crypto/tls"
	"fmt"
)

// Versions are those of TLS that a port speaks. The zero value is 1.2 and later.
type Versions struct{ lowest, highest uint16 }

// ParseVersions reads a list of "1.2" and "1.3".
func ParseVersions(names []string) (v Versions, err error) {
	for _, name := range names {
		version, known := map[string]uint16{"1.2": tls.VersionTLS12, "1.3": tls.VersionTLS13}[name]
		if !known {
			return Versions{}, fmt.Errorf("the versions of TLS are 1.2 and 1.3, not %q", name)
		}
		v = Versions{min(cmp.Or(v.lowest, version), version), max(v.highest, version)}
	}
	return v, nil
}
