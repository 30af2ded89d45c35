// Package e2e tests the real warren binary from the outside, with stock
// clients, on real sockets and disks.
//
// Tests that hurt no node share one cluster and run side by side. The others
// start their own and run one at a time. Beside them are:
//
//   - conformance, whose expectations also hold on RabbitMQ;
//   - api, for the management API on clusters that lose nodes;
//   - protocols, for what holds in every protocol and between them;
//   - clients, for the libraries of other languages;
//   - browser, for the console;
//   - deploy, for the Compose and Kubernetes files;
//   - chaos, which hurts clusters and checks what their clients saw;
//   - yardstick, which measures both brokers with the scripts in tools.
package e2e
