package broker

import "runtime/debug"

const module = "github.com/warrenmq/warren"

// Version is the version of Warren in this program, as the go command recorded
// it: a release, a pseudo-version that names a commit, or "(devel)".
func Version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(build.Deps, &build.Main) {
			if m.Path == module && m.Version != "" {
				return m.Version
			}
		}
	}
	return "(devel)"
}
