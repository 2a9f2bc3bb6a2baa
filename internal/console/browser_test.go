package console_test

import (
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/proto"

	"github.com/agentpdp/agentpdp/internal/app/apptest"
	"github.com/agentpdp/agentpdp/internal/testwait"
)

// chromium is the one browser of all the tests. It can reach loopback alone.
var chromium struct {
	sync.Once
	launcher *launcher.Launcher
	browser  *rod.Browser
	err      error
}

func TestMain(m *testing.M) {
	m.Run()
	if chromium.browser != nil {
		_ = chromium.browser.Close() // It may go before it answers.
		chromium.launcher.Cleanup()
	}
}

// tab is a page with cookies of its own.
type tab struct {
	t    *testing.T
	page *rod.Page
	root string
}

func newTab(t *testing.T, replica *apptest.Replica) *tab {
	t.Helper()
	path, found := launcher.LookPath()
	if !found {
		t.Fatal("there is no Chromium; `make browser` installs it")
	}
	chromium.Do(func() {
		chromium.launcher = launcher.New().Bin(path).Leakless(false).NoSandbox(os.Geteuid() == 0).
			Set("no-proxy-server").Set("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
		var address string
		if address, chromium.err = chromium.launcher.Launch(); chromium.err == nil {
			chromium.browser = rod.New().ControlURL(address)
			chromium.err = chromium.browser.Connect()
		}
	})
	check(t, chromium.err)
	private, err := chromium.browser.Incognito()
	check(t, err)
	t.Cleanup(func() { check(t, private.Close()) })
	page, err := private.Page(proto.TargetCreateTarget{})
	check(t, err)
	return &tab{t, page.Timeout(3 * time.Minute), replica.URL + "/console"}
}

// as returns a tab that has opened a path, signed in with a key, and come back.
func as(t *testing.T, replica *apptest.Replica, name, path string) *tab {
	t.Helper()
	return newTab(t, replica).open(path).fill("key", replica.Key(name)).click("Sign in with a key")
}

func (b *tab) open(path string) *tab {
	b.t.Helper()
	check(b.t, b.page.Navigate(b.root+path))
	check(b.t, b.page.WaitLoad())
	return b
}

func (b *tab) eval(script string, args ...any) string {
	b.t.Helper()
	res, err := b.page.Eval(script, args...)
	check(b.t, err)
	return res.Value.Str()
}

func (b *tab) text() string { return b.eval(`() => document.body.innerText`) }

// fill types into fields, given as names and values in turn.
func (b *tab) fill(pairs ...string) *tab {
	b.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		b.eval(`name => document.querySelector('[name=' + name + ']').select()`, pairs[i])
		check(b.t, b.page.InsertText(pairs[i+1]))
	}
	return b
}

// click presses the first link or button whose text matches, and waits for the page that it leads to.
func (b *tab) click(pattern string) *tab {
	b.t.Helper()
	element, err := b.page.Timeout(20*time.Second).ElementR("a, button", pattern)
	if err != nil {
		b.t.Fatalf("nothing to click matches %q in:\n%s", pattern, b.text())
	}
	b.eval(`() => { window.left = true }`)
	check(b.t, element.Click(proto.InputMouseButtonLeft, 1))
	return b.until("a new page", `() => !window.left && document.readyState === 'complete'`)
}

// until waits for a script to be true, across any navigation.
func (b *tab) until(what, script string, args ...any) *tab {
	b.t.Helper()
	var failure error
	holds := func() bool {
		res, err := b.page.Eval(script, args...)
		failure = err
		return err == nil && res.Value.Bool()
	}
	if !testwait.Until(holds) {
		b.t.Fatalf("waited for %s (%v) in:\n%s", what, failure, b.text())
	}
	return b
}

// sees waits for each text.
func (b *tab) sees(texts ...string) *tab {
	b.t.Helper()
	for _, text := range texts {
		b.until(text, `text => document.body.innerText.replace(/\s+/g, ' ').includes(text)`, text)
	}
	return b
}

func (b *tab) lacks(texts ...string) *tab {
	b.t.Helper()
	page := b.text()
	for _, text := range texts {
		if strings.Contains(page, text) {
			b.t.Fatalf("%q is in:\n%s", text, page)
		}
	}
	return b
}
