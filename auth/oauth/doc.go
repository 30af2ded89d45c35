// Package oauth logs clients in by the access tokens of OAuth 2, which must be signed JWTs.
//
// A token's audience picks a resource server, which has the keys to verify it with and says how to read its
// scopes. Those are RabbitMQ's. No claim gives a right before the signature is verified, and a token never says
// where keys come from.
//
// Keys are fetched when a token needs them, so a node starts while its provider is down.
package oauth
