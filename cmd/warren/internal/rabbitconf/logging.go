package rabbitconf

import (
	"cmp"
	"math"
	"path/filepath"
	"strings"
)

// levels maps each of RabbitMQ's to the nearest that Warren has.
var levels = map[string]string{
	"debug": "debug", "info": "info", "notice": "warn", "warning": "warn",
	"error": "error", "critical": "error", "alert": "error", "emergency": "error", none: "error",
}

func logging(t *translation) {
	level, fileLevel, defaultLevel := t.take("log.console.level"), t.take("log.file.level"), t.take("log.default.level")
	formatter, fileFormatter := t.take("log.console.formatter"), t.take("log.file.formatter")
	console := t.take("log.console")
	consoleIsOff := t.oneOf(console, "true", "false") == "false"

	file, path := t.logFile()
	if file != nil {
		t.set(file, "log-file", path)
	}
	if file == nil && !t.owns("log-file") { // the only log is the console's, so what is said of the file is meant for that
		t.setLevel(cmp.Or(level, fileLevel, defaultLevel), "log-level")
		t.setFormat(cmp.Or(formatter, fileFormatter), "log-format")
		if consoleIsOff {
			t.ignore(console, "no log.file is named, so the log goes to standard error")
		}
		return
	}
	t.setLevel(cmp.Or(level, defaultLevel), "log-level")
	t.setLevel(cmp.Or(fileLevel, defaultLevel), "log-file-level")
	t.setFormat(formatter, "log-format")
	t.setFormat(fileFormatter, "log-file-format")
	t.passSwitch("log.console", "log-console")
	if size := t.take("log.file.rotation.size"); size != nil && size.value != "0" {
		t.set(size, "log-file-size", format(t.size(size)))
	}
	if count := t.take("log.file.rotation.count"); count != nil {
		t.set(count, "log-file-count", format(max(t.integer(count, 0, math.MaxInt32), 1)))
	}
}

// logFile returns the entry that asks for a file, or nil, and the file's path.
func (t *translation) logFile() (*entry, string) {
	file, dir := t.take("log.file"), t.take("log.dir")
	file, dir = cmp.Or(t.variable("LOGS"), file), cmp.Or(t.variable("LOG_BASE"), dir)
	name, folder := "warren.log", "/var/log/rabbitmq"
	if file != nil {
		name = t.text(file)
	}
	if dir != nil {
		folder = t.text(dir)
	}
	switch {
	case strings.EqualFold(name, "false") || strings.HasPrefix(name, "-") || strings.HasPrefix(name, "/dev/"): // as in RABBITMQ_LOGS=- and /dev/stdout
		return nil, ""
	case !filepath.IsAbs(name):
		name = filepath.Join(folder, name)
	}
	return cmp.Or(file, dir), name
}

func (t *translation) setLevel(e *entry, flag string) {
	if e == nil {
		return
	}
	switch level, known := levels[strings.ToLower(e.value)]; {
	case known:
		t.set(e, flag, level)
	case strings.IndexAny(e.value, "=!<") == 0: // as in <=notice
		t.ignore(e, "Warren's log has one level, and all that is more severe")
	default:
		t.refuse(e, "it must be debug, info, notice, warning, error, critical or none")
	}
}

func (t *translation) setFormat(e *entry, flag string) {
	if name := t.oneOf(e, "plaintext", "json"); name != "" {
		t.set(e, flag, strings.TrimPrefix(name, "plain"))
	}
}
