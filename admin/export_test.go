package admin

// Routes lists the API as "METHOD pattern".
func Routes() (names []string) {
	for _, r := range routes(new(handlers), 0) {
		names = append(names, r.method+" "+r.pattern)
	}
	return names
}
