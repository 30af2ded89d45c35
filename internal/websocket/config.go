package websocket

import (
	"cmp"
	"fmt"
	"strings"
)

// DefaultPath is where RabbitMQ's Web MQTT and Web STOMP plugins listen.
const DefaultPath = "/ws"

// Config says which upgrades a listener accepts, and how it frames what it sends.
type Config struct {
	// Path is the only path that is upgraded. By default it is DefaultPath.
	Path string
	// Subprotocols are those that the listener speaks, best first.
	Subprotocols []string
	// RequireSubprotocol refuses a client that offers none of them.
	RequireSubprotocol bool
	// Text sends a write in a text message if it is UTF-8. Any other write goes in a binary one.
	Text bool
	// Origins are the web pages that may connect besides those on the listener's own host, as in
	// "https://shop.example", "https://*.shop.example", "http://localhost:*" or "*".
	Origins []string
}

func (c Config) path() string { return cmp.Or(c.Path, DefaultPath) }

// Check fails for a path or an origin that no client could match.
func (c Config) Check() error {
	if !strings.HasPrefix(c.path(), "/") || strings.ContainsAny(c.Path, "?# ") {
		return fmt.Errorf("the WebSocket path %q must begin with a slash, and have no query or space", c.Path)
	}
	for _, pattern := range c.Origins {
		if err := checkOriginPattern(pattern); err != nil {
			return err
		}
	}
	return nil
}
