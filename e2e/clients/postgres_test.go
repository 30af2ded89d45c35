//go:build unix && clients

package clients

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

var postgresPrograms = flag.String("postgres", "/usr/lib/postgresql/*/bin", "the folder of PostgreSQL's initdb, postgres and psql")

// A database is a PostgreSQL server that lasts as long as its test. It listens only on a socket in its own folder.
type database struct {
	e        *Env
	programs string
	// address is what libpq connects with.
	address string
}

func startDatabase(e *Env) *database {
	folders, _ := filepath.Glob(*postgresPrograms)
	e.True(len(folders) > 0, "PostgreSQL is not in %s", *postgresPrograms)
	dir, err := os.MkdirTemp("", "warren-postgres-") // the test's own is closed to other users, and too long for a socket
	e.Must(err)
	e.Cleanup(func() { e.Must(os.RemoveAll(dir)) })
	db := &database{e: e, programs: folders[len(folders)-1], address: "user=postgres host=" + dir}

	var log bytes.Buffer
	owner, data := unprivileged(e, dir), filepath.Join(dir, "data")
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(e.Context(), filepath.Join(db.programs, program), append(args, "-D", data)...)
		cmd.Dir, cmd.Stderr, cmd.SysProcAttr = dir, &log, &syscall.SysProcAttr{Credential: owner}
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGQUIT) } // which ends its children too
		return cmd
	}
	err = command("initdb", "--username", "postgres", "--auth", "trust", "--locale", "C", "--no-sync").Run()
	e.True(err == nil, "initdb: %v\n%s", err, &log)
	server := command("postgres", "-h", "", "-k", dir, "-F") // it is never killed, so it need not sync
	e.Must(server.Start())
	e.Cleanup(func() {
		_ = server.Wait() // it has been told to quit
		if e.Failed() {
			e.Logf("PostgreSQL said:\n%s", &log)
		}
	})
	e.Eventually("PostgreSQL answers", func() bool { return Err(db.psql("SELECT 1")) == nil })
	return db
}

// unprivileged gives a folder to nobody if this is root, as whom PostgreSQL does not run. Otherwise it returns nil.
func unprivileged(e *Env, dir string) *syscall.Credential {
	if os.Getuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	e.Must(err)
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	e.Must(errors.Join(uidErr, gidErr))
	e.Must(os.Chown(dir, uid, gid))
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

func (db *database) psql(statement string) ([]byte, error) {
	return exec.CommandContext(db.e.Context(), filepath.Join(db.programs, "psql"), "-XAtqc", statement, db.address).CombinedOutput()
}

// query returns one column, whose values have no spaces.
func (db *database) query(statement string) []string {
	db.e.Helper()
	output, err := db.psql(statement)
	db.e.True(err == nil, "%s: %v\n%s", statement, err, output)
	return strings.Fields(string(output))
}

// count takes the part of a query that follows FROM.
func (db *database) count(rows string) int {
	db.e.Helper()
	n, err := strconv.Atoi(db.query("SELECT count(*) FROM " + rows)[0])
	db.e.Must(err)
	return n
}
