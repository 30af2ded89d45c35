package work

// Offer sends a value if that would not block, and reports whether it did.
func Offer[T any](c chan<- T, value T) bool {
	select {
	case c <- value:
		return true
	default:
		return false
	}
}

// Wake leaves a wake-up in a channel of capacity 1, unless one is there already.
func Wake(c chan<- struct{}) { Offer(c, struct{}{}) }
