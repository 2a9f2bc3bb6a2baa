package condition

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"golang.org/x/net/publicsuffix"
)

// This file refuses a test of a part of a text where the text is a path, a URL or an address. "/srv/app/../other" starts
// with "/srv/app/", and "https://acme.example.evil.example" with "https://acme.example".

// part is the part of a text that a test looks at.
type part int

const (
	prefix part = iota + 1
	suffix
	substring
)

var partTests = map[string]part{
	"startsWith": prefix, "endsWith": suffix, "contains": substring, "indexOf": substring, "lastIndexOf": substring,
}

func (a *analyser) checkPartTest(x ast.Expr) {
	name, args := x.AsCall().FunctionName(), operands(x)
	if partTests[name] != 0 {
		a.refuseLookalike(name, partTests[name], args[0], args[1])
	}
	if !comparisons[strings.TrimPrefix(name, internalPrefix)] {
		return
	}
	// A piece that is cut out and then compared is the same test.
	for i, side := range args {
		switch inner := operands(side); {
		case side.AsCall().FunctionName() == "substring":
			a.refuseLookalike("substring", substring, inner[0], args[1-i])
		case side.AsCall().FunctionName() == operators.Index && inner[0].AsCall().FunctionName() == "split":
			a.refuseLookalike("split", substring, operands(inner[0])[0], args[1-i])
		}
	}
}

func (a *analyser) refuseLookalike(function string, where part, tested, sought ast.Expr) {
	o := a.originOf(tested)
	if !o.request && !o.host {
		return
	}
	t := partTest{where: where, name: a.nameOf(tested), holds: kindOf(o)}
	for _, text := range a.originOf(sought).texts {
		if hazard, typed := t.advise(text); hazard != "" {
			a.refuse(sought, "%s() compares plain text, %s; write %s. If plain text is meant, write string(%s).%[1]s(…)",
				function, hazard, typed, t.name)
			return
		}
	}
}

// nameOf spells the value that x tests, without the calls that only tidy it.
func (a *analyser) nameOf(x ast.Expr) string {
	if operand, field, _, selects := a.selection(x); selects {
		return a.nameOf(operand) + "." + field
	}
	switch name := x.AsCall().FunctionName(); name {
	case "url", "email":
		return name + "(" + a.nameOf(operands(x)[0]) + ")"
	case "lowerAscii", "upperAscii", "trim", "orValue", "value":
		return a.nameOf(operands(x)[0])
	}
	return cmp.Or(x.AsIdent(), "x")
}

// kind is what a field's name or format says that it holds.
type kind int

const (
	anyText kind = iota
	aPath
	aURL
	anAddress
	aHost
	aParsedHost
)

var (
	lastWord = regexp.MustCompile(`([A-Z]?[a-z]+|[A-Z]+s?)$`)
	kinds    = map[string]kind{
		"path": aPath, "filepath": aPath, "pathname": aPath, "file": aPath, "filename": aPath, "dir": aPath, "directory": aPath,
		"folder": aPath, "cwd": aPath, "url": aURL, "uri": aURL, "href": aURL, "link": aURL, "endpoint": aURL, "origin": aURL,
		"email": anAddress, "mail": anAddress, "to": anAddress, "cc": anAddress, "bcc": anAddress, "recipient": anAddress,
		"sender": anAddress, "host": aHost, "hostname": aHost, "domain": aHost,
	}
)

func kindOf(o origin) kind {
	if o.host {
		return aParsedHost
	}
	word := strings.ToLower(lastWord.FindString(o.field))
	return cmp.Or(kinds[o.format], kinds[word], kinds[strings.TrimSuffix(word, "s")])
}

// partTest is a test of a part of some request text, which the advice calls name.
type partTest struct {
	where part
	name  string
	holds kind
}

var (
	urlStart     = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+.-]*)?://`)
	absolutePath = regexp.MustCompile(`^(~|\.\.?)?/[\pL\pN._~@$` + gap + `-]|^(~|\.\.?)/$|^\.\w+/`)
	windowsPath  = regexp.MustCompile(`^[a-zA-Z]:[\\/]|^\\\\\w`)
	domainName   = regexp.MustCompile(`^[\pL\pN` + gap + `-]+(\.[\pL\pN` + gap + `-]+)*$`)
)

// advise returns how the test for text can be misled, and the typed test to write. Both are empty for ordinary text.
func (t partTest) advise(text string) (hazard, typed string) {
	const (
		longerHost = "so a longer name can pass for a domain"
		otherURL   = "so a URL that leads elsewhere can pass, and another spelling of this one can fail"
		otherPath  = `so a path with ".." can pass, and another spelling of this one can fail`
		twoAddress = "so a longer domain, or two addresses in one string, can pass"
	)
	local, domain, hasAt := strings.Cut(text, "@")
	host, _, _ := strings.Cut(text, "/")
	switch {
	case t.holds == aParsedHost:
		return longerHost, t.name + ".inDomain(" + spellDomain(text) + ")"
	case urlStart.MatchString(text) && (t.where == prefix || !strings.HasSuffix(text, "://")):
		return otherURL, t.typedURL(text)
	case windowsPath.MatchString(text):
		return otherPath, "a comparison of the whole path with == or in"
	case t.holds == aURL && absolutePath.MatchString(text):
		return otherURL, t.typedPath("path(url("+t.name+").path)", text)
	case absolutePath.MatchString(text), t.holds == aPath && len(text) > 1 && strings.Contains(text, "/"),
		t.holds == aPath && t.where == prefix && text == gap:
		return otherPath, t.typedPath("path("+t.name+")", text)
	case t.holds == aPath:
	case hasAt && !strings.ContainsAny(local, " /") && (domain == gap || isDomain(domain, true)):
		typed = fmt.Sprintf("email(%s).domain == %s", t.name, spellDomain(domain))
		if local != "" {
			typed += fmt.Sprintf(" && email(%s).local == %s", t.name, spellText(local))
		}
		return twoAddress, typed
	case t.holds == aURL && t.where == prefix && text == gap:
		return otherURL, fmt.Sprintf("url(%s).host == …", t.name)
	case t.holds != anyText && t.where == suffix && strings.Trim(text, ".") == gap, isDomain(host, t.holds != anyText && (t.holds != aURL || t.where != suffix)):
		switch inDomain := ".inDomain(" + spellDomain(host) + ")"; t.holds {
		case anAddress:
			return twoAddress, "email(" + t.name + ").domain" + inDomain
		case aHost:
			return longerHost, `url("https://" + ` + t.name + ").host" + inDomain
		default:
			return longerHost, "url(" + t.name + ").host" + inDomain
		}
	}
	return "", ""
}

func (t partTest) typedPath(value, text string) string {
	if t.where == prefix || t.where == substring && strings.HasPrefix(text, "/") && !strings.HasPrefix(text, "/.") {
		folder := strings.TrimRight(text, "/")
		if !strings.HasPrefix(text, "/") && text != gap {
			return fmt.Sprintf("path(%s, base).within(base + %s), where base is the folder that a relative path starts from",
				t.name, spellText("/"+strings.TrimPrefix(folder, "./")))
		}
		return value + ".within(" + spellText(folder) + ")"
	}
	pattern := "**/" + strings.Trim(text, "/")
	if strings.HasSuffix(text, "/") {
		pattern += "/**"
	}
	return value + ".glob(" + spellText(pattern) + ")"
}

func (t partTest) typedURL(text string) string {
	scheme, rest, _ := strings.Cut(text, "://")
	authority, path, _ := strings.Cut(rest, "/")
	path, _, _ = strings.Cut(path, "?")
	value, address := "url("+t.name+")", url.URL{Host: authority}
	var tests []string
	if scheme != "" {
		tests = append(tests, value+".scheme == "+spellText(strings.ToLower(scheme)))
	}
	if authority != "" {
		tests = append(tests, value+".host.inDomain("+spellDomain(address.Hostname())+")")
	}
	if address.Port() != "" {
		tests = append(tests, value+".port == "+address.Port())
	}
	if path = strings.TrimRight(path, "/"); path != "" {
		tests = append(tests, "path("+value+".path).within("+spellText("/"+path)+")")
	}
	return cmp.Or(strings.Join(tests, " && "), value+".scheme")
}

var (
	// plainEndings mean a domain even with no name before them, and usualEndings do after a name.
	plainEndings = strings.Fields("com org net gov edu mil")
	usualEndings = append(strings.Fields("biz dev app cloud example test invalid localhost internal local corp lan"), plainEndings...)
	// fileEndings are the top-level domains that more often end the name of a file or of a field.
	fileEndings = strings.Fields("md py sh rs pl ps so cc ml tf pm mk am in id gz bz sv mo mm ms cr st do to at by is as")
)

// isDomain tells a domain from the name of a file, a version or an event. expected says that the tested text is known to
// hold a domain, so that a less usual ending counts too.
func isDomain(text string, expected bool) bool {
	name := strings.ToLower(strings.Trim(text, "."))
	ending := name[strings.LastIndex(name, ".")+1:]
	switch {
	case !domainName.MatchString(name):
		return false
	case !strings.Contains(text, "."):
		return expected && name == "localhost"
	case expected && name != ending:
		return true
	case !expected && name == ending:
		return slices.Contains(plainEndings, ending)
	}
	_, delegated := publicsuffix.PublicSuffix("a." + ending)
	return slices.Contains(usualEndings, ending) || delegated && len(ending) == 2 && !slices.Contains(fileEndings, ending)
}

func spellDomain(text string) string { return spellText(strings.ToLower(strings.Trim(text, ".@"))) }

// spellText writes a text as CEL, with an ellipsis for each gap.
func spellText(text string) string {
	var pieces []string
	for i, piece := range strings.Split(text, gap) {
		if i > 0 {
			pieces = append(pieces, "…")
		}
		if piece != "" || text == "" {
			pieces = append(pieces, strconv.Quote(piece))
		}
	}
	return strings.Join(pieces, " + ")
}
