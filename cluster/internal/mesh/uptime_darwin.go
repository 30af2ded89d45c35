package mesh

import "golang.org/x/sys/unix"

// On macOS this clock goes on during sleep, unlike the one that Go reads.
const uptimeClock = unix.CLOCK_MONOTONIC
