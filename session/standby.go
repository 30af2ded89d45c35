package session

// closeStandby closes the connections to a vhost that has become a standby.
func (r *Registry) closeStandby(vhost string) {
	refusal := r.config.Router.View().CheckActive(vhost)
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.connections {
		if refusal != nil && c.identity.vhost == vhost {
			c.Abort(refusal)
		}
	}
}
