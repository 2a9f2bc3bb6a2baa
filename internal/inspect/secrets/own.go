package secrets

import (
	"strings"

	"github.com/agentpdp/agentpdp/internal/inspect/scan"
)

// wordStart is \b, but also after an escape such as \n in a quoted string.
const wordStart = `(?:\b|\\[nrt])`

// keyGap is what separates the lines of a private key, also when it is quoted in JSON, code, a comment or a mail.
const keyGap = `(?:[\s"'+,>#*]|\\+[nr]|\\\s)`

// The first and last lines of a private key.
const (
	keyBegin = `----[- ]BEGIN[ A-Z0-9_-]{0,40}PRIVATE KEY(?: BLOCK)?[- ]----`
	keyEnd   = `----[- ]END[ A-Z0-9_-]{0,40}KEY(?: BLOCK)?[- ]----`
)

// logLine is a line break, quoted or not, and what a log puts before each line, such as a time or a build's step.
const logLine = `(?:[\r\n]|\\+[nr])+[^\r\n\\]{1,100}[ \t]`

var (
	idValue        = scan.Lazy(`^(?:[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|0x[0-9a-fA-F]{1,16}|[0-9a-f]{40}|[0-9a-f]{64}|0[0-9a-hjkmnp-tv-z]{31}|[0-9A-HJKMNP-TV-Z]{26}|[A-Z]{0,6}[-_]?[\d_.T-]+)\.?$`)
	credentialName = scan.Lazy(`(?i)secret|passw|cred|token|(?:api|access|auth|private|signing|encryption|license)[ _.-]?key`)
	positionName   = scan.Lazy(`(?i)(?:page|paging|pagination|next|continuation|cursor|skip|delta|resume|sync|progress|request|idempotency|cache|partition|sort|dedup\w*)[ _.-]?(?:token|key)`)
)

// isID excuses what stands beside a word like "key" or "token" without being a credential: ids, and the checksums of Go
// modules.
func isID(match, secret string) bool {
	name, _, _ := strings.Cut(match, secret)
	return strings.HasPrefix(secret, "apr_") || positionName().MatchString(name) || strings.HasSuffix(name, " h1:") ||
		idValue().MatchString(secret) && (!credentialName().MatchString(name) || strings.Contains(name, ","))
}

// ownRules are for what gitleaks lacks, or knows only at one exact length. Each one's secret is its first group.
func ownRules() (tokens, named []scan.Rule) {
	token := func(kind, pattern string, keywords ...string) scan.Rule {
		return scan.Rule{Kind: kind, Pattern: wordStart + "(" + pattern + ")", Keywords: keywords, Lookback: len(`\n`), Pick: when(looksRandom)}
	}
	tokens = []scan.Rule{
		{Kind: "pdp-api-key", Pattern: `(pdp_[\w-]{43,})`, Keywords: []string{"pdp_"}, Pick: when(func(key string) bool { return key != strings.ToLower(key) })},
		token("anthropic-api-key", `sk-ant-[\w-]{24,}`, "sk-ant-"),
		token("openai-api-key", `sk-(?:(?:proj|svcacct|admin|None|or-v1)-[\w-]{24,}|[A-Za-z0-9]{32,})`, "sk-"),
		token("github-pat", `ghp_[A-Za-z0-9]{30,}`, "ghp_"),
		token("github-app-token", `ghs_\d{1,20}_eyJ[\w-]{10,}(?:\.[\w-]+){0,2}`, "ghs_"),
		token("stripe-webhook-secret", `whsec_[A-Za-z0-9+/]{24,}=*`, "whsec_"),
		token("slack-token", `xox[abeprs]-\d[A-Za-z0-9-]{20,}`, "xox"),
		token("google-oauth-token", `ya29\.[\w.-]{30,}[\w-]|GOCSPX-[\w-]{24,}`, "ya29.", "gocspx-"),
		token("vault-service-token", `hvs\.[\w-]{24,}`, "hvs."),
		token("groq-api-key", `gsk_[A-Za-z0-9]{40,}`, "gsk_"),
		token("xai-api-key", `xai-[A-Za-z0-9]{60,}`, "xai-"),
		token("huggingface-access-token", `hf_[A-Za-z0-9]{34,}`, "hf_"),
		{
			Kind: "aws-access-token", Pattern: wordStart + `(A[KS]IA[A-Z0-9]{16}\b)`, Keywords: []string{"akia", "asia"}, Lookback: len(`\n`),
			Pick: when(func(id string) bool { return looksRandom(id) && !strings.HasSuffix(id, "EXAMPLE") }), // As in AWS's manuals.
		},
		token("aws-session-token", `(?:IQoJb3JpZ2lu|FwoGZXIvYXdz)[A-Za-z0-9+/%]{100,}=*`, "iqojb3jpz2lu", "fwogzxivyxdz"),
		token("gitlab-pat", `glpat-[\w-]{20,}(?:\.\w{2}\.\w{9})?`, "glpat-"),
		token("google-oauth-token", `1//0[\w-]{40,}`, "1//0"),
		token("docker-token", `dckr_[po]at_[\w-]{24,}`, "dckr_"),
		token("replicate-api-token", `r8_[A-Za-z0-9]{37,}`, "r8_"),
		token("supabase-key", `sbp_[0-9a-f]{40,}|sb_secret_[\w-]{24,}`, "sbp_", "sb_secret_"),
		token("tailscale-key", `tskey-[a-z]{3,8}-[\w-]{24,}`, "tskey-"),
		token("figma-token", `figd_[\w-]{36,}`, "figd_"),
		token("langsmith-api-key", `lsv2_(?:pt|sk)_\w{32,}`, "lsv2_"),
		token("pinecone-api-key", `pcsk_\w{48,}`, "pcsk_"),
		token("tavily-api-key", `tvly-[\w-]{28,}`, "tvly-"),
		token("nvidia-api-key", `nvapi-[\w-]{48,}`, "nvapi-"),
		token(jwtKind, `eyJ[\w-]{10,}\.eyJ[\w-]{4,}\.[\w-]*|eyJ[\w-]{10,}\.[\w-]*(?:\.[\w-]{10,}){3}`, "eyj"),
		{Kind: "discord-webhook", Pattern: `/api/webhooks/\d{17,20}/([\w-]{60,})`, Keywords: []string{"/api/webhooks/"}, Pick: when(looksRandom)},
		{Kind: "telegram-bot-api-token", Pattern: `\d:(AA[\w-]{33,})`, Keywords: []string{":aa"}, Lookback: 1, Pick: when(looksRandom)},
		{
			// A key that was cut off is still a secret, so the last line is optional.
			Kind: "private-key", Keywords: []string{"-----begin", "---- begin"},
			Pattern: keyBegin +
				`(?:` + keyGap + `+[A-Z][\w-]{1,20}: [^\n\\]{1,100})*` +
				`(?:` + keyGap + `*(?:[A-Za-z0-9+/=]|\\/){16})+` +
				`(?:(?:[A-Za-z0-9+/=]|\\/|` + keyGap + `)*` + keyEnd + `|` +
				`(?:` + keyGap + `*[A-Za-z0-9+/=]{16,}|[A-Za-z0-9+/=])*)`,
		},
		{
			Kind: "private-key", Keywords: []string{"-----begin", "---- begin"},
			Pattern: keyBegin + `(?:` + logLine + `[A-Za-z0-9+/=]{40,})+` +
				`(?:(?:` + logLine + `[A-Za-z0-9+/=]+)?` + logLine + keyEnd + `|` + logLine + `[A-Za-z0-9+/=]{16,})?`,
		},
	}
	const given = `\\?["']?[ \t]{0,8}(?::=|=>|[:=])[ \t]{0,8}`
	named = []scan.Rule{
		{Kind: "url-credentials", Pattern: `://[^\s:/?#"'<>]{0,128}:([^\s/?#"<>\\]{1,256})@[\w\[]`, Keywords: []string{"://"}, Pick: when(isLogin)},
		{Kind: "url-credentials", Pattern: `://([\w-]{24,256})@\w`, Keywords: []string{"://"}, Pick: when(looksRandom)},
		{Kind: "url-credentials", Pattern: `(?i)[?&](?:sig|x-amz-signature|x-goog-signature)=([\w%+/=-]{32,})`, Keywords: []string{"sig=", "signature="}, Lookback: len("&x-goog-"), Pick: when(looksRandom)},
		{Kind: "authorization", Doubt: scan.Guessed, Pattern: `(?i)authorization` + given + `\\?["']?(?:basic|bearer|token|apikey) +([\w.~+/-]{8,}=*)`, Keywords: []string{"authorization"}, Pick: when(isMixed)},
		{Kind: "authorization", Doubt: scan.Guessed, Pattern: `(?i)bearer +([\w.~+/-]{19,}[\w+/-]=*)`, Keywords: []string{"bearer"}, Pick: when(isRandom)},
		{Kind: "session-cookie", Doubt: scan.Guessed, Pattern: `(?i)cookie: (?:[^\s;]{1,200}; ){0,4}[\w.-]{0,24}(?:session|sess|sid)(?:_?id)?=([\w.%+/=:-]{16,})`, Keywords: []string{"cookie: "}, Pick: when(isRandom)},
		{Kind: "aws-secret-key", Pattern: `A[KS]IA[A-Z0-9]{16}[,:\s]{1,2}([A-Za-z0-9/+]{40,})`, Keywords: []string{"akia", "asia"}, Pick: when(looksRandom)},
		{Kind: "curl-credentials", Doubt: scan.Guessed, Pattern: `curl (?:[^\n|]{0,120}\\\r?\n){0,2}[^\n|]{0,120}?(?:-u|--user)[ =]["']?[^\s:"']{1,64}:([^\s"']{3,})`, Keywords: []string{"curl "}, Pick: when(isLogin)},
		{Kind: "aws-secret-key", Doubt: scan.Guessed, Pattern: `(?i)secret[ _-]?(?:access[ _-]?)?key(?:` + given + `| is | )\\?["']?([a-z0-9/+]{40,})`, Keywords: []string{"secret"}, Pick: when(looksRandom)},
		{Kind: "azure-storage-key", Pattern: `(?:AccountKey|SharedAccessKey)=([A-Za-z0-9+/]{40,}=*)`, Keywords: []string{"accountkey=", "sharedaccesskey="}, Pick: when(looksRandom)},
	}
	return tokens, named
}

func when(secret func(string) bool) func(scan.Candidate) []scan.Match {
	return func(c scan.Candidate) []scan.Match {
		if !secret(c.Group(1)) {
			return nil
		}
		return c.Report(1)
	}
}
