package event

// StandbyPromoted says that a vhost has stopped following another site, and how far it had come.
const StandbyPromoted Kind = "standby.promoted"
