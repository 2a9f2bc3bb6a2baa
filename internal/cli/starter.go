package cli

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/agentpdp/agentpdp/internal/config"
	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/yamldoc"
)

const configFile = "pdp.yaml"

var (
	//go:embed starter/policy.yaml
	starterPolicy string
	//go:embed starter/policy_test.yaml
	starterTests string
)

// The keys come last, so that `pdp keygen NAME >> pdp.yaml` adds one.
const starterConfig = `# Paths are relative to this file. The keys and the policy are reread when they change.
listen: %q
policy: policy/
data_dir: .pdp # The state and the secret that protects it.

# Only hashes are kept here. To add a key: pdp keygen NAME >> pdp.yaml
keys:
%s`

// starter is a working deployment with fresh keys, which `pdp init` hands over and `pdp demo` runs.
type starter struct {
	agentKey, approverKey string
	keyEntries            string
	// auditorKey is set only in the demo.
	auditorKey string
}

// newStarter makes the keys. approverCan is what the approver may do besides approving and creating tokens.
func newStarter(approverCan ...string) (*starter, error) {
	agent := keyEntry{Name: "agent", Can: []string{string(identity.Decide), string(identity.Assert)}}
	approver := keyEntry{
		Name: "dana", Can: approverCan, Agents: []string{"assistant"}, Person: &keyPerson{ID: "dana", Tenant: "acme", Roles: []string{"editor"}},
	}
	agentKey, agentEntry, agentErr := agent.generate()
	approverKey, approverEntry, approverErr := approver.generate()
	return &starter{agentKey: agentKey, approverKey: approverKey, keyEntries: agentEntry + approverEntry}, errors.Join(agentErr, approverErr)
}

func (s *starter) addAuditor() error {
	auditor := keyEntry{Name: "auditor", Can: []string{string(identity.Audit)}}
	key, entry, err := auditor.generate()
	s.auditorKey, s.keyEntries = key, s.keyEntries+entry
	return err
}

// write puts the deployment in dir. It refuses a folder that has one, and never adds rules to an existing policy.
func (s *starter) write(dir, listen string) error {
	text := fmt.Sprintf(starterConfig, listen, s.keyEntries)
	if err := checkConfig(text); err != nil {
		return fmt.Errorf("the server would refuse this --listen: %w", err)
	}
	configPath, policyDir := filepath.Join(dir, configFile), filepath.Join(dir, "policy")
	for _, path := range []string{configPath, policyDir} {
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s already exists, so nothing was written; name another folder", path)
		}
	}
	if err := os.MkdirAll(policyDir, 0o777); err != nil {
		return err
	}
	return errors.Join(
		createFile(filepath.Join(policyDir, "policy.yaml"), starterPolicy),
		createFile(filepath.Join(policyDir, "policy_test.yaml"), starterTests),
		createFile(configPath, text),
	)
}

// checkConfig returns the first mistake that the server would find in a configuration made from flags. It has no
// position, as the user has seen no file.
func checkConfig(text string) error {
	dir, err := os.MkdirTemp("", "pdp-check-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, configFile)
	if err := createFile(path, text); err != nil {
		return err
	}
	_, err = config.Load(path)
	if problems, ok := errors.AsType[yamldoc.Problems](err); ok {
		return errors.New(problems[0].Message)
	}
	return err
}

// createFile writes a new file, and fails with fs.ErrExist rather than replace one.
func createFile(path, text string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}
