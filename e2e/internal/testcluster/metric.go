//go:build unix

package testcluster

import (
	"fmt"
	"strings"
)

// Metric is the value of one series of /metrics, named with its labels as it is there.
func (n *Node) Metric(series string) float64 {
	n.t.Helper()
	value, found := n.FindMetric(series)
	if !found {
		n.t.Fatalf("%s has no series %s", n.Name, series)
	}
	return value
}

// FindMetric is Metric for a series that may be absent.
func (n *Node) FindMetric(series string) (value float64, found bool) {
	n.t.Helper()
	text, err := get(n.HTTPAddr, "/metrics")
	must(n.t, err)
	_, rest, found := strings.Cut(text, "\n"+series+" ")
	if found {
		_, err = fmt.Sscan(rest, &value)
		must(n.t, err)
	}
	return value, found
}
