package disk

// Windows cannot sync a directory. NTFS journals names, and syncing a file
// flushes that journal.
func syncDir(string) error { return nil }
