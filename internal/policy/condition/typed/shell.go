package typed

import (
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxLine is the longest argument that Linux passes to sh -c.
	maxLine = 128 << 10

	errSyntax   = Error("a command line is not valid, or sh and bash read it differently")
	errCompound = Error("a command line has more than simple commands, lists, pipes and groups, such as a loop or a declaration")
	errState    = Error("a command line sets a variable, changes the shell or runs text as code")
	errRedirect = Error("a command line has a redirection that is not to a file or to a numbered descriptor")
	errHeredoc  = Error("a here-document needs a plain delimiter on a line of its own, in quotes if its text has $, ` or a backslash")
)

// commandLine is all that a line may run and open, in the order written.
type commandLine struct {
	commands      [][]string
	reads, writes []string
	// changesFolder says that a relative target need not be relative to where the line starts.
	changesFolder bool
}

// looseContinuation matches a backslash and a newline that do not follow a blank, and so could join two tokens.
var looseContinuation = regexp.MustCompile(`(^|[^ \t])\\\n`)

func parseShell(text string) (*commandLine, error) {
	switch {
	case len(text) > maxLine:
		return nil, Error("a command line is longer than 128 KiB")
	case hasControl(strings.ReplaceAll(strings.ReplaceAll(text, "\n", " "), "\t", " ")):
		return nil, Error("a command line has a control character, such as a carriage return")
	case strings.Contains(text, "\\\n") && (looseContinuation.MatchString(text) || strings.Contains(text, "#") || strings.Contains(text, "<<")):
		return nil, Error("a command line continues a line inside a word, or beside a comment or a here-document")
	}
	line, err := readAs(syntax.LangBash, text)
	if err != nil {
		return nil, err
	}
	if posix, err := readAs(syntax.LangPOSIX, text); err != nil || !reflect.DeepEqual(line, posix) {
		return nil, errSyntax
	}
	if len(line.commands) == 0 {
		return nil, Error("a command line has no command") // A rule about all of its commands would hold.
	}
	return line, nil
}

// readAs accepts only the kinds of syntax that it names, so one that a later parser adds is refused.
func readAs(dialect syntax.LangVariant, text string) (*commandLine, error) {
	file, err := syntax.NewParser(syntax.Variant(dialect), syntax.KeepComments(true)).Parse(strings.NewReader(text), "")
	if err != nil {
		return nil, errSyntax
	}
	line := &commandLine{}
	syntax.Walk(file, func(node syntax.Node) bool {
		if err != nil {
			return false
		}
		switch n := node.(type) {
		case nil, *syntax.File, *syntax.Stmt, *syntax.BinaryCmd, *syntax.Subshell, *syntax.Block:
			return true
		case *syntax.Comment:
			if at := n.Hash.Offset(); at > 0 && !strings.ContainsAny(text[at-1:at], " \t\n;") {
				err = errSyntax // A shell starts a comment only where a word could start.
			}
		case *syntax.CallExpr:
			err = line.addCommand(n)
		case *syntax.Redirect:
			err = line.addRedirect(n, text)
		default:
			err = errCompound
		}
		return false
	})
	return line, err
}

// stateful are the built-in commands that assign variables, change what later words mean, or run their arguments.
var stateful = strings.Fields(`. alias bind compgen complete declare enable eval export fc getopts hash history let local mapfile
	read readarray readonly set shopt source trap typeset unalias unset`)

func (l *commandLine) addCommand(call *syntax.CallExpr) error {
	if len(call.Assigns) > 0 {
		return errState
	}
	words := make([]string, len(call.Args))
	for i, arg := range call.Args {
		var err error
		if words[i], err = literal(arg); err != nil {
			return err
		}
	}
	l.commands = append(l.commands, words)
	for len(words) > 1 && (words[0] == "command" || words[0] == "builtin" || words[0] == "--" || words[0] == "-p") {
		words = words[1:]
	}
	hasOption := func(letter string) bool {
		return slices.ContainsFunc(words[1:], func(word string) bool { return strings.HasPrefix(word, "-") && strings.Contains(word, letter) })
	}
	// The options below take a variable's name, and bash runs any $(…) in its subscript, even from within quotes.
	switch name := words[0]; {
	case slices.Contains(stateful, name),
		name == "printf" && len(words) > 1 && strings.HasPrefix(words[1], "-v"),
		(name == "test" || name == "[") && slices.Contains(words, "-v"),
		name == "wait" && hasOption("p"), name == "jobs" && hasOption("x"):
		return errState
	case name == "cd" || name == "chdir" || name == "pushd" || name == "popd":
		l.changesFolder = true
	}
	return nil
}

var (
	descriptor = regexp.MustCompile(`^[0-9-]$`) // To dash, the 10 in 10>file is an argument.
	socket     = regexp.MustCompile(`^/dev/(tcp|udp)/`)
	delimiter  = regexp.MustCompile(`^(\w+|'\w+'|"\w+")$`)
)

func (l *commandLine) addRedirect(r *syntax.Redirect, text string) error {
	target, err := literal(r.Word)
	if err != nil {
		return err
	}
	if r.N != nil && !descriptor.MatchString(r.N.Value) || target == "" || socket.MatchString(path.Clean(target)) {
		return errRedirect
	}
	if rest := text[r.Word.End().Offset():]; strings.Trim(target, "0123456789") == "" && strings.IndexAny(rest[:min(1, len(rest))], "<>") == 0 {
		return errSyntax // In 2>&1>file, dash takes the 1 for the start of the second redirection.
	}
	switch r.Op {
	case syntax.RdrOut, syntax.AppOut, syntax.RdrClob:
		l.writes = append(l.writes, target)
	case syntax.RdrInOut:
		l.reads, l.writes = append(l.reads, target), append(l.writes, target)
	case syntax.RdrIn:
		if r.N != nil && r.N.Value != "0" {
			return errRedirect // After 1<file, a write to /dev/stdout goes to that file.
		}
		l.reads = append(l.reads, target)
	case syntax.DplIn, syntax.DplOut:
		if !descriptor.MatchString(r.Word.Lit()) || r.Op == syntax.DplIn && r.N != nil && r.N.Value != "0" || r.Op == syntax.DplOut && target == "0" {
			return errRedirect
		}
	case syntax.Hdoc:
		return checkHeredoc(r, target, text)
	default:
		return errSyntax
	}
	return nil
}

// checkHeredoc makes sure that a here-document is only data, and that a shell ends it where the parser did.
func checkHeredoc(r *syntax.Redirect, end, text string) error {
	written := text[r.Word.Pos().Offset():r.Word.End().Offset()]
	if !delimiter.MatchString(written) || !r.ClosePos.IsValid() {
		return errHeredoc
	}
	closeAt := r.ClosePos.Offset()
	if last, _, _ := strings.Cut(text[closeAt:], "\n"); last != end || text[closeAt-1] != '\n' {
		return errHeredoc
	}
	if r.Hdoc == nil {
		return nil
	}
	body := r.Hdoc.Lit()
	if body == "" || written == end && strings.ContainsAny(body, "$`\\") || strings.Contains("\n"+body, "\n"+end+"\n") {
		return errHeredoc
	}
	return nil
}

// located returns the targets of redirections, provided that a rule can tell which files they are.
func (l *commandLine) located(targets []string) ([]string, error) {
	if l.changesFolder && slices.ContainsFunc(targets, func(target string) bool { return !path.IsAbs(target) }) {
		return nil, Error("a command line changes folder and redirects to a relative path")
	}
	return targets, nil
}
