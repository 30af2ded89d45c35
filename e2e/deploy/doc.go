// Package deploy tests the files in deploy on a real Docker engine and a real Kubernetes node.
//
// The tests are behind the build tag deploy. They use whatever docker and kubectl reach, so they refuse
// to run outside the script rig, which starts both afresh: see make test-compose and make test-kubernetes.
package deploy
