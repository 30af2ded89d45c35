package broker_test

import (
	"testing"

	"github.com/warrenmq/warren/broker"
)

// BenchmarkStart is what an embedded broker costs a test: from an empty folder until it is ready, and closed again.
func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		node, err := broker.Start(broker.Config{DataDir: b.TempDir(), Logger: quiet})
		if err != nil {
			b.Fatal(err)
		}
		if err := node.AwaitReady(b.Context()); err != nil {
			b.Error(err)
		}
		if err := node.Close(); err != nil {
			b.Error(err)
		}
	}
}
