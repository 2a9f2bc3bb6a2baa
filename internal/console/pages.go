package console

import (
	"cmp"
	"embed"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/agentpdp/agentpdp/internal/identity"
	"github.com/agentpdp/agentpdp/internal/visible"
)

//go:embed templates static
var files embed.FS

// page is what a template is given.
type page struct {
	Template, Title string
	// Section is the tab that it is under.
	Section string
	// Live, unless empty, is the stream whose events make the page refresh its live parts.
	Live string
	Data any

	// The rest is filled in by show.
	Person       *identity.Person
	Audit, Admin bool
	CSRF, Notice string
	Problem      *pageError
	// Held and Failing are as in audit.Status.
	Held, Failing bool
	Query         url.Values
}

// With returns the page's own query with some names set to new values, or removed if those are empty.
func (p page) With(pairs ...string) template.URL {
	query := maps.Clone(p.Query)
	delete(query, "done")
	for i := 0; i+1 < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return template.URL("?" + query.Encode())
}

// notices are chosen by the query's done. No text in an address is ever shown as the console's own.
var notices = map[string]string{
	"signed-out": "You have signed out.",
	"ended":      "Your sign-in has ended. Sign in to go on.",
	"unsent":     "Your sign-in had ended, so nothing was changed. Sign in and try again.",
}

func (c *Console) parsePages() (map[string]*template.Template, error) {
	frame, err := template.New("").Funcs(c.functions()).ParseFS(files, "templates/frame.html", "templates/parts.html")
	if err != nil {
		return nil, err
	}
	names, err := fs.Glob(files, "templates/*.page.html")
	pages := map[string]*template.Template{}
	for i := 0; i < len(names) && err == nil; i++ {
		var t *template.Template
		if t, err = frame.Clone(); err == nil {
			pages[strings.TrimSuffix(path.Base(names[i]), ".page.html")], err = t.ParseFS(files, names[i])
		}
	}
	return pages, err
}

// show writes a whole page, or nothing.
func (c *Console) show(v *visit, p page) error {
	p.Query, p.Notice = v.query, notices[v.query.Get("done")]
	if v.caller != nil {
		p.Person, p.CSRF = v.caller.Person, v.session.CSRF
		p.Audit, p.Admin = v.caller.Has(identity.Audit), v.caller.Has(identity.Admin)
		trail := c.config.Admin.AuditStatus()
		p.Held, p.Failing = trail.Held && (p.Audit || p.Admin), trail.Err != nil
	}
	status := http.StatusOK
	if v.problem != nil {
		p.Problem, p.Notice = c.explain(v.ctx, v.problem), ""
		status, p.Title = p.Problem.Status, cmp.Or(p.Title, p.Problem.Title)
	}
	pages, err := c.pages()
	if err != nil {
		return fmt.Errorf("parse the console's pages: %w", err)
	}
	var html strings.Builder
	if err := pages[p.Template].ExecuteTemplate(&html, "frame", p); err != nil {
		return fmt.Errorf("make the page %s: %w", p.Template, err)
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	// No hidden character gets out, even from a value that a template prints bare. So a value that must come back
	// exactly belongs in an address, where it is percent-encoded, and not in a form's field.
	_, _ = io.WriteString(v.w, visible.Text(html.String())) // The browser has gone.
	return nil
}

func serveStatic(w http.ResponseWriter, r *http.Request) {
	name := "static/" + r.PathValue("file")
	content, err := files.ReadFile(name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", `"`+strconv.FormatUint(xxhash.Sum64(content), 36)+`"`)
	http.ServeFileFS(w, r, files, name)
}
