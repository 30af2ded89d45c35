//go:build unix

package testcluster

import (
	"fmt"
	"strings"
)

// Metric is the value of one series of /metrics, named with its labels as it is there.
func (n *Node) Metric(series string) float64 {
	n.t.Helper()
	text, err := get(n.HTTPAddr, "/metrics")
	must(n.t, err)
	_, rest, found := strings.Cut(text, "\n"+series+" ")
	if !found {
		n.t.Fatalf("%s has no series %s", n.Name, series)
	}
	var value float64
	_, err = fmt.Sscan(rest, &value)
	must(n.t, err)
	return value
}
