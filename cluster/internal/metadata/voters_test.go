package metadata

import (
	"slices"
	"testing"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

func TestVotersAreSpreadOverZones(t *testing.T) {
	// A letter is a member's zone, and a dash a member with none. Under each voter is a v.
	for _, tc := range [][2]string{
		{"-", "v"},
		{"----", "vvvv"},
		{"-------", "vvvvv.."},
		{"aaaaaa", "vvvvv."},
		{"aaaabb", "vvv.vv"},
		{"aabbc", "vvvvv"},
		{"aabc", "v.vv"},
		{"aaabc", "v..vv"},
		{"aaabbbc", "vv.vv.v"},
		{"aaabbbccc", "vv.vv.v.."},
		{"aaaabcd", "vv..vvv"},
		{"aaa--", "v..vv"},
	} {
		var members []Member
		for i, zone := range tc[0] {
			members = append(members, Member{ID: mesh.NodeID(i + 1)})
			if zone != '-' {
				members[i].Zone = string(zone)
			}
		}
		voters, _ := newMemberStates(nil).layout(members)
		got := ""
		for _, m := range members {
			if slices.Contains(voters, m.replica()) {
				got += "v"
			} else {
				got += "."
			}
		}
		if got != tc[1] {
			t.Errorf("of %s the voters are %s, want %s", tc[0], got, tc[1])
		}
	}
}
