// Package compat says what Warren stands in for.
package compat

// RabbitMQVersion is the release that Warren matches. Client libraries and tools choose their features by it.
const RabbitMQVersion = "4.2.0"
