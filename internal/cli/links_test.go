package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
)

var (
	link      = regexp.MustCompile(`\[([^\]]*)\]\(([^):\s]+)\)`)
	fenced    = regexp.MustCompile("(?ms)^```.*?^```")
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug = regexp.MustCompile(`[^a-z0-9 _-]`)
)

func TestLinksInTheDocsLeadToTheirFilesHeadingsAndTests(t *testing.T) {
	top, _ := filepath.Glob(repository + "/*.md")
	pages, _ := filepath.Glob(repository + "/docs/*.md")
	checked := 0
	for _, page := range slices.Concat(top, pages) {
		page = strings.TrimPrefix(page, repository+"/")
		for _, match := range link.FindAllStringSubmatch(fenced.ReplaceAllString(apptest.File(t, page), ""), -1) {
			path, anchor, _ := strings.Cut(match[2], "#")
			target := filepath.Join(filepath.Dir(page), path)
			if checked++; path == "" {
				target = page
			}
			if _, err := os.Stat(filepath.Join(repository, target)); err != nil {
				t.Errorf("%s: %s leads nowhere", page, match[0])
			} else if anchor != "" && !slices.Contains(anchors(apptest.File(t, target)), anchor) {
				t.Errorf("%s: %s names no heading", page, match[0])
			} else if strings.HasSuffix(path, "_test.go") && strings.HasPrefix(match[1], "Test") && !strings.Contains(apptest.File(t, target), "func "+match[1]+"(") {
				t.Errorf("%s: %s names no test", page, match[0])
			}
		}
	}
	if checked < 100 {
		t.Errorf("found only %d links", checked)
	}
}

func anchors(page string) (slugs []string) {
	for _, match := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
		slugs = append(slugs, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return slugs
}
