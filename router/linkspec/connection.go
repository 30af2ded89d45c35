package linkspec

// ConnectionPrefix starts the connection_name of every connection that a link makes. Its kind and its name follow.
const ConnectionPrefix = "warren link "
