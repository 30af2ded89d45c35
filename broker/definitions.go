package broker

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/router/definitions"
)

// digestParameter is the global parameter that tells which definitions were last imported with DefinitionsSkipUnchanged.
const digestParameter = "imported_definitions_digest"

// definitionFiles are imported at the start, in their order.
type definitionFiles []definitionFile

type definitionFile struct {
	path   string
	digest [sha256.Size]byte
	*router.Definitions
}

func (files definitionFiles) haveUsers() bool {
	return slices.ContainsFunc(files, func(f definitionFile) bool { return len(f.Users) > 0 })
}

func (files definitionFiles) digest() string {
	hash := sha256.New()
	for _, f := range files {
		hash.Write(f.digest[:])
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// readDefinitions reads a file, or those in a folder. It returns none if path is "".
func readDefinitions(path string) (files definitionFiles, err error) {
	if path == "" {
		return nil, nil
	}
	paths, err := definitionPaths(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the definitions: %w", err)
	}
	room := int64(definitions.MaxBytes) // for all files together
	for _, path := range paths {
		data, err := readAtMost(path, room+1)
		if err != nil {
			return nil, fmt.Errorf("cannot read the definitions: %w", err)
		}
		room -= int64(len(data))
		if room < 0 {
			return nil, fmt.Errorf("cannot read the definitions in %s: the definitions have more than %d MiB", path, definitions.MaxBytes>>20)
		}
		defs, err := definitions.Parse(data, "")
		if err != nil {
			return nil, fmt.Errorf("cannot read the definitions in %s: %w", path, err)
		}
		files = append(files, definitionFile{path, sha256.Sum256(data), defs})
	}
	return files, nil
}

func definitionPaths(path string) (paths []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if name := entry.Name(); strings.EqualFold(filepath.Ext(name), ".json") && !strings.HasPrefix(name, ".") {
			paths = append(paths, filepath.Join(path, name))
		}
	}
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("%s is a folder with no .json file (Docker mounts an empty one in place of a file that is missing)", path)
	}
	return paths, err
}

func readAtMost(path string, bytes int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, bytes))
}

func (b *Broker) importDefinitions(ctx context.Context, files definitionFiles) error {
	once := b.config.DefinitionsSkipUnchanged && len(files) > 0
	if once && string(b.router.View().GlobalParameter(digestParameter)) == strconv.Quote(files.digest()) {
		b.config.Logger.Info("the definitions have not changed, and are not imported again", "file", b.config.DefinitionsFile)
		return nil
	}
	for _, file := range files {
		if err := b.importFile(ctx, file); err != nil {
			return err
		}
	}
	if !once {
		return nil
	}
	return b.putParameter(ctx, digestParameter, files.digest())
}

func (b *Broker) importFile(ctx context.Context, file definitionFile) error {
	logger := b.config.Logger.With("file", file.path)
	ctx = event.WithActor(ctx, event.Actor{Via: event.File, Client: filepath.Base(file.path)})
	plan, err := b.router.Import(ctx, file.Definitions, b.queues.Planner.Place)
	if plan != nil {
		for _, note := range plan.Conflicts {
			logger.Error("a definition conflicts with what exists", "object", note.Object.String(), "reason", note.Reason)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot import the definitions in %s: %w", file.path, err)
	}
	definitions.Report(plan, logger, b.sessions.Incidents(), incident.Client{File: filepath.Base(file.path)})
	logger.Info("imported the definitions", "changed", len(plan.Changes), "unchanged", plan.Unchanged, "different", len(plan.Differences))
	return nil
}
