package wire

import "bytes"

// SASLMechanisms lists the ways in which a client may log in.
type SASLMechanisms struct{ Mechanisms []string }

// Decode reads the fields.
func (p *SASLMechanisms) Decode(f Fields) error {
	p.Mechanisms = f.symbols()
	return f.err
}

// Append implements Performative.
func (p *SASLMechanisms) Append(b []byte) []byte {
	return beginList(b, SASLMechanismsCode).symbols(p.Mechanisms).end()
}

// SASLInit chooses a mechanism.
type SASLInit struct {
	Mechanism       string
	InitialResponse []byte // nil if there is none
	Hostname        string
}

// Decode reads the fields.
func (p *SASLInit) Decode(f Fields) error {
	p.Mechanism, p.InitialResponse, p.Hostname = f.required().text(), bytes.Clone(f.binary()), f.text()
	return f.err
}

// Append implements Performative.
func (p *SASLInit) Append(b []byte) []byte {
	return beginList(b, SASLInitCode).value(Symbol(p.Mechanism)).binary(p.InitialResponse).string(p.Hostname).end()
}

// SASLChallenge asks the client for more.
type SASLChallenge struct{ Challenge []byte }

// Decode reads the fields.
func (p *SASLChallenge) Decode(f Fields) error {
	p.Challenge = bytes.Clone(f.required().binary())
	return f.err
}

// Append implements Performative.
func (p *SASLChallenge) Append(b []byte) []byte {
	return beginList(b, SASLChallengeCode).value(Binary(p.Challenge)).end()
}

// SASLResponse answers a challenge.
type SASLResponse struct{ Response []byte }

// Decode reads the fields.
func (p *SASLResponse) Decode(f Fields) error {
	p.Response = bytes.Clone(f.required().binary())
	return f.err
}

// Append implements Performative.
func (p *SASLResponse) Append(b []byte) []byte {
	return beginList(b, SASLResponseCode).value(Binary(p.Response)).end()
}

// A SASLCode says how a login has ended.
type SASLCode uint8

// The SASL codes.
const (
	SASLOK SASLCode = iota
	SASLAuth
	SASLSys
	SASLSysPerm
	SASLSysTemp
)

// SASLOutcome ends the SASL layer.
type SASLOutcome struct {
	Code           SASLCode
	AdditionalData []byte
}

// Decode reads the fields.
func (p *SASLOutcome) Decode(f Fields) error {
	p.Code, p.AdditionalData = SASLCode(f.required().choice(uint8(SASLSysTemp)).Value), bytes.Clone(f.binary())
	return f.err
}

// Append implements Performative.
func (p *SASLOutcome) Append(b []byte) []byte {
	return beginList(b, SASLOutcomeCode).ubyte(Some(uint8(p.Code))).binary(p.AdditionalData).end()
}
