package host

import (
	"errors"
	"fmt"

	"github.com/hashicorp/raft"
)

// logBounds returns where a stopped replica's newest snapshot stands, and where the entries that follow
// from it end. A deposed leader's tail may lie beyond that.
func logBounds(storage Storage) (snapshot, last position, err error) {
	snapshot, err = newestSnapshot(storage)
	if err != nil {
		return snapshot, last, err
	}
	index, err := storage.LastIndex()
	if err != nil || index <= snapshot.index {
		return snapshot, snapshot, err
	}
	var first, final raft.Log
	if err := errors.Join(storage.GetLog(snapshot.index+1, &first), storage.GetLog(index, &final)); err != nil || first.Term < snapshot.term {
		return snapshot, snapshot, err
	}
	return snapshot, position{index, final.Term}, nil
}

// LastEntry returns the term and the index at which a stopped replica's log ends.
func LastEntry(storage Storage) (term, index uint64, err error) {
	_, last, err := logBounds(storage)
	return last.term, last.index, err
}

// Replay feeds a state machine all that a stopped replica holds, committed or not.
func Replay(storage Storage, fsm raft.FSM) error {
	snapshot, last, err := logBounds(storage)
	if err != nil {
		return err
	}
	if snapshot.index > 0 {
		if err := restore(storage, fsm); err != nil {
			return err
		}
	}
	for index := snapshot.index + 1; index <= last.index; index++ {
		var entry raft.Log
		if err := storage.GetLog(index, &entry); err != nil {
			return fmt.Errorf("read entry %d: %w", index, err)
		}
		if entry.Type == raft.LogCommand {
			fsm.Apply(&entry)
		}
	}
	return nil
}

func restore(storage Storage, fsm raft.FSM) error {
	snapshots, err := storage.List()
	if err != nil {
		return err
	}
	_, state, err := storage.Open(snapshots[0].ID)
	if err != nil {
		return err
	}
	return errors.Join(fsm.Restore(state), state.Close())
}

// ForceSoleVoter makes a stopped replica its group's only voter, so that all it holds is committed when it
// next starts. The command that last returns for the new term follows, at an index above after.
// That term is above afterTerm too. It may be repeated, until the group has had another member.
//
// This breaks Raft's promises unless the replica can never again hear another of its old group.
func ForceSoleVoter(storage Storage, self ReplicaID, after, afterTerm uint64, last func(term uint64) []byte) error {
	_, end, err := logBounds(storage)
	if err != nil {
		return err
	}
	term, err := storage.GetUint64([]byte(keyTerm))
	if err != nil && !isMissingKey(err) {
		return err
	}
	term = max(term, end.term, afterTerm) + 1
	if err := storage.SetUint64([]byte(keyTerm), term); err != nil {
		return err
	}
	stored, err := storage.LastIndex()
	if err == nil && stored > end.index {
		err = storage.DeleteRange(end.index+1, stored)
	}
	if err != nil {
		return err
	}

	var entries []*raft.Log
	add := func(kind raft.LogType, data []byte) {
		end.index++
		entries = append(entries, &raft.Log{Index: end.index, Term: term, Type: kind, Data: data})
	}
	for end.index < after {
		add(raft.LogNoop, nil)
	}
	if command := last(term); command != nil {
		add(raft.LogCommand, command)
	}
	// It comes last, so that a crash never leaves the replica able to lead without the command.
	add(raft.LogConfiguration, raft.EncodeConfiguration(raft.Configuration{
		Servers: []raft.Server{{Suffrage: raft.Voter, ID: self.serverID(), Address: self.serverAddress()}},
	}))
	return storage.StoreLogs(entries)
}
