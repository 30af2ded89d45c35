package quorum

import (
	"github.com/warrenmq/warren/internal/backupformat"
	"github.com/warrenmq/warren/internal/message"
)

// Record returns an exported message as a backup has it.
func (m *Stored) Record() *backupformat.Message {
	r := backupformat.From(&m.Message)
	r.Due, r.Expires = message.Microseconds(m.Due), message.Microseconds(m.Expires)
	r.Deliveries, r.Died, r.Parked = m.Deliveries, m.Died, m.ParkedFor
	r.Retained, r.Rewound = m.Settled(), m.Rewound
	for _, e := range m.Story {
		r.Story = append(r.Story, backupformat.Event{
			Name: e.Name, Reason: e.Reason, Time: message.Microseconds(e.Time),
			User: []byte(e.User), Client: []byte(e.Client), OtherQueue: []byte(e.OtherQueue),
		})
	}
	if p := m.Preparation; p != nil {
		r.Prepared = &backupformat.Preparation{User: []byte(p.User), ID: []byte(p.ID), CheckAfter: p.CheckAfter, CheckQueue: []byte(p.CheckQueue)}
	}
	return r
}

// StoredFrom is the inverse of Record.
func StoredFrom(r *backupformat.Message) Stored {
	m := Stored{
		Message: r.Envelope(), Due: message.Time(r.Due), Expires: message.Time(r.Expires),
		Deliveries: r.Deliveries, Died: r.Died, ParkedFor: r.Parked, Rewound: r.Rewound,
	}
	for _, e := range r.Story {
		m.Story = append(m.Story, Event{
			Name: e.Name, Reason: e.Reason, Time: message.Time(e.Time),
			User: string(e.User), Client: string(e.Client), OtherQueue: string(e.OtherQueue),
		})
	}
	if p := r.Prepared; p != nil {
		m.Preparation = &message.Preparation{User: string(p.User), ID: string(p.ID), CheckAfter: p.CheckAfter, CheckQueue: string(p.CheckQueue)}
	}
	return m
}
