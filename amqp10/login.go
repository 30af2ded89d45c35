package amqp10

import (
	"slices"
	"strings"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/session"
)

// The SASL mechanisms.
const (
	plain     = "PLAIN"
	external  = "EXTERNAL"
	anonymous = "ANONYMOUS"
)

// mechanisms lists the ways in which this client can log in, best first.
func (h *handshake) mechanisms() []string {
	offered := h.server.config.Mechanisms
	if len(offered) == 0 {
		offered = []string{plain, external, anonymous}
	}
	usable := map[string]bool{plain: true, external: h.conn.CertifiedUser() != "", anonymous: h.server.sessions.AllowsAnonymous()}
	return slices.DeleteFunc(slices.Clone(offered), func(name string) bool { return !usable[name] })
}

func (h *handshake) logIn() error {
	err := h.authenticate()
	if !fault.Is(err, fault.AccessRefused) {
		return err
	}
	h.refused = true
	_ = h.sendSASL(&wire.SASLOutcome{Code: wire.SASLAuth}) // the refusal is the cause, whether or not it arrives
	return err
}

func (h *handshake) authenticate() error {
	mechanisms := h.mechanisms()
	if err := h.sendSASL(&wire.SASLMechanisms{Mechanisms: mechanisms}); err != nil {
		return err
	}
	var init wire.SASLInit
	if err := h.expect(wire.SASLFrame, wire.SASLInitCode, init.Decode); err != nil {
		return err
	}
	if !slices.Contains(mechanisms, init.Mechanism) {
		return fault.Errorf(fault.AccessRefused, "the mechanism %.40q is not among those offered to this client: %v", init.Mechanism, mechanisms)
	}
	h.conn.terms.Mechanism = init.Mechanism
	credentials, err := h.credentials(&init)
	if err != nil {
		return err
	}
	if err = h.conn.LogIn(credentials); fault.Is(err, fault.AccessRefused) {
		return err
	}
	// Client libraries take any other outcome for a wrong password, and some then give up for good. So a node
	// that could not check it says why in answer to the open.
	h.deferred = err
	return h.sendSASL(&wire.SASLOutcome{Code: wire.SASLOK})
}

// credentials never quotes the response in an error, as that holds the password.
func (h *handshake) credentials(init *wire.SASLInit) (session.Credentials, error) {
	switch init.Mechanism {
	case external:
		return session.Credentials{User: h.conn.CertifiedUser(), Certified: true, Mechanism: external}, nil
	case anonymous:
		return session.Credentials{Anonymous: true, Mechanism: anonymous}, nil
	}
	answer := wire.SASLResponse{Response: init.InitialResponse}
	if len(answer.Response) == 0 { // the client waits to be asked
		if err := h.sendSASL(&wire.SASLChallenge{}); err != nil {
			return session.Credentials{}, err
		}
		if err := h.expect(wire.SASLFrame, wire.SASLResponseCode, answer.Decode); err != nil {
			return session.Credentials{}, err
		}
	}
	parts := strings.Split(string(answer.Response), "\x00")
	if len(parts) != 3 {
		return session.Credentials{}, fault.Errorf(fault.AccessRefused, "the PLAIN response does not hold a user name and a password")
	}
	return session.Credentials{User: parts[1], Password: parts[2], Mechanism: plain}, nil
}

func (h *handshake) sendSASL(p wire.Performative) error {
	_, err := h.conn.Write(wire.AppendSASLFrame(nil, p))
	return err
}
