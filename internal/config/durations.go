package config

import (
	"time"

	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

// DefaultStopTimeout is within the 30 seconds after which Kubernetes kills a process unless it is told otherwise.
const DefaultStopTimeout = 25 * time.Second

// durationFromASecond reads a setting that one slow read of the store would outlast if it were under a second.
func (r *reader) durationFromASecond(section *yamldoc.Node, key string, usual time.Duration) time.Duration {
	n := section.Get(key)
	if n == nil {
		return usual
	}
	d := r.Duration(n)
	if d > 0 && d < time.Second {
		r.Errorf(n.Pos, "%s must be at least 1s", key)
	}
	return d
}
