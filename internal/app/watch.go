package app

import (
	"context"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// settleTime is how long changed files must stay the same before they are loaded.
	settleTime = 200 * time.Millisecond
	// pollInterval catches what sends no event: network file systems, and a folder above the files being replaced.
	pollInterval = 2 * time.Second
)

// watch reloads when the files change or another replica says to, until ctx ends. An event is only a reason to look:
// what counts is whether the files differ from those last loaded, whatever changed them.
func (a *App) watch(ctx context.Context, told <-chan struct{}) {
	notifier, err := fsnotify.NewWatcher()
	var (
		events   <-chan fsnotify.Event
		failures <-chan error
	)
	if err != nil {
		a.log.WarnContext(ctx, "files cannot be watched, so they are polled", "every", pollInterval, "error", err)
	} else {
		defer notifier.Close()
		events, failures = notifier.Events, notifier.Errors
	}
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()

	var (
		previous snapshot
		forced   bool
		look     = time.After(0)
	)
	for {
		select {
		case <-ctx.Done():
			return
		case <-told:
			forced = true
		case <-events:
		case lost := <-failures:
			a.log.DebugContext(ctx, "file events may have been lost", "error", lost)
		case <-poll.C:
		case <-look:
			look = nil
			tried := a.lastTried()
			now := tried.retake()
			if notifier != nil {
				follow(notifier, now.folders)
			}
			changed := forced || !now.equal(tried)
			if !changed && !tried.unsettled {
				continue
			}
			// A file that is held open does not hold up the others.
			if now.equal(previous) && (changed || !now.beingWritten()) {
				forced = false
				_, _ = a.Reload() // It logs its own failure.
			}
			previous = now
		}
		// A pending check is not postponed, or a busy neighbour such as a log file could delay it for ever.
		if look == nil {
			look = time.After(settleTime)
		}
	}
}

func (a *App) lastTried() snapshot {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	return a.tried
}

// follow makes notifier watch these folders and no others. Polling covers any that it cannot.
func follow(notifier *fsnotify.Watcher, folders []string) {
	watched := notifier.WatchList()
	for _, folder := range watched {
		if !slices.Contains(folders, folder) {
			_ = notifier.Remove(folder)
		}
	}
	for _, folder := range folders {
		if !slices.Contains(watched, folder) {
			_ = notifier.Add(folder)
		}
	}
}
