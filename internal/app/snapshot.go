package app

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentpdp/agentpdp/internal/policy"
)

// snapshot is the state of the files under some paths, with symbolic links followed. It is not changed once made.
type snapshot struct {
	roots []string
	files map[string]fs.FileInfo
	// folders are those in which a change to the files would show.
	folders []string
	// unsettled says that some of the files were being written, and so have yet to be loaded.
	unsettled bool
}

// snap returns the current state of files or folders. An empty path names nothing.
func snap(roots ...string) snapshot {
	s := snapshot{roots: roots, files: map[string]fs.FileInfo{}}
	for _, root := range roots {
		if root != "" {
			s.folders = append(s.folders, filepath.Dir(root))
			s.add(root, nil)
		}
	}
	slices.Sort(s.folders)
	s.folders = slices.Compact(s.folders)
	return s
}

// join returns the paths of both. A file in both keeps its state in s, which is the earlier snapshot.
func (s snapshot) join(later snapshot) snapshot {
	files := maps.Clone(later.files)
	maps.Copy(files, s.files)
	return snapshot{
		roots: slices.Concat(s.roots, later.roots), files: files, folders: slices.Concat(s.folders, later.folders), unsettled: s.unsettled,
	}
}

// retake returns a new snapshot of the same paths.
func (s snapshot) retake() snapshot { return snap(s.roots...) }

// add leaves out what cannot be read, so that it counts as a change when it becomes readable.
func (s *snapshot) add(path string, parents []fs.FileInfo) {
	info, err := os.Stat(path)
	if err != nil {
		return
	}
	if !info.IsDir() {
		s.files[path] = info
		if target, err := filepath.EvalSymlinks(path); err == nil {
			s.folders = append(s.folders, filepath.Dir(target))
		}
		return
	}
	if slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }) {
		return
	}
	s.folders = append(s.folders, path)
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		name := filepath.Join(path, entry.Name())
		// Other files, such as a log or the store, may change all the time.
		if target, err := os.Stat(name); err == nil && !strings.HasPrefix(entry.Name(), ".") && (policy.IsDocument(entry.Name()) || target.IsDir()) {
			s.add(name, append(parents, info))
		}
	}
}

func (s snapshot) equal(other snapshot) bool {
	return maps.EqualFunc(s.files, other.files, func(a, b fs.FileInfo) bool {
		return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
	})
}

// beingWritten reports whether some process is known to have one of the files open for writing.
func (s snapshot) beingWritten() bool {
	for path, info := range s.files {
		if info.Mode().IsRegular() && openForWriting(path) {
			return true
		}
	}
	return false
}
