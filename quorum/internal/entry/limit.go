package entry

import "github.com/warrenmq/warren/internal/codec"

// Limit says how many deliveries a Limited consumer may have had since it began. It is AMQP 1.0's link credit.
type Limit struct{ Consumer, Deliveries uint64 }

func (*Limit) op() op { return opLimit }

func (l *Limit) code(c *codec.Coder) { codec.Uint(c, &l.Consumer, &l.Deliveries) }

// Probe asks how many messages wait for a consumer, and whether it has been given all that it could be.
type Probe struct{ Consumer uint64 }

func (*Probe) op() op { return opProbe }

func (p *Probe) code(c *codec.Coder) { codec.Uint(c, &p.Consumer) }
