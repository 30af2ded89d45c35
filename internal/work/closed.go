package work

// Closed reports, without waiting, whether a channel on which nothing is ever sent has been closed.
func Closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
