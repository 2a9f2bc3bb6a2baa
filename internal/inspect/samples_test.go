package inspect_test

import (
	"encoding/base64"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/agentpdp/agentpdp/internal/inspect"
	"github.com/agentpdp/agentpdp/internal/secret"
)

const (
	hexDigits = "0123456789abcdef"
	alnum     = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
)

// made is a made-up secret as it is written, and the part of it that must not get out.
type made struct{ kind, text, core string }

// madeSecrets assembles them at run time, so that no scanner finds one in the repository.
func madeSecrets(seed uint64) []made {
	rng := rand.New(rand.NewPCG(seed, 1))
	random := func(alphabet string, n int) string {
		out := make([]byte, n)
		for i := range out {
			out[i] = alphabet[rng.IntN(len(alphabet))]
		}
		return string(out)
	}
	wrap := func(kind, before, core, after string) made { return made{kind, before + core + after, core} }
	pem := func(label, gap string, lines int, closed bool) made {
		var body []string
		for range lines {
			body = append(body, random(alnum+"+/", 64))
		}
		m := wrap("private-key", "-----BEGIN "+label+"-----"+gap, strings.Join(body, gap), "")
		if closed {
			m.text += gap + "AB==" + gap + "-----END " + label + "-----"
		}
		return m
	}
	part := func(json string) string { return base64.RawURLEncoding.EncodeToString([]byte(json)) + "." }
	const private = "PRIVATE" + " KEY"
	return []made{
		wrap("pdp-api-key", "pdp_", random(alnum+"-_", 43), ""),
		wrap("openai-api-key", "sk-", random(alnum, 20)+"T3Blbk"+"FJ"+random(alnum, 20), ""),
		wrap("openai-api-key", "sk-proj-", random(alnum+"-_", 120), ""),
		wrap("anthropic-api-key", "sk-ant-api03-", random(alnum+"-_", 93), "AA"),
		wrap("aws-access-token", "AKIA", "Q7"+random("ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", 14), ""),
		wrap("aws-secret-key", "aws_secret_access_key = ", random(alnum+"/+", 40), ""),
		wrap("github-pat", "ghp_", random(alnum, 36), ""),
		wrap("github-oauth", "gho_", random(alnum, 36), ""),
		wrap("github-fine-grained-pat", "github_pat_", random(alnum, 82), ""),
		wrap("gitlab-pat", "glpat-", random(alnum, 20), ""),
		wrap("stripe-access-token", "sk_live_", random(alnum, 24), ""),
		wrap("stripe-webhook-secret", "whsec_", random(alnum, 32), ""),
		wrap("slack-bot-token", "xoxb-", random("123456789", 12)+"-"+random("123456789", 12)+"-"+random(alnum, 24), ""),
		wrap("slack-webhook-url", "https://hooks.slack.com/services/", "T0000000A/B0000000B/"+random(alnum, 24), ""),
		wrap("gcp-api-key", "AIza", random(alnum, 35), ""),
		wrap("google-oauth-token", "ya29.", random(alnum, 80), ""),
		wrap("npm-access-token", "npm_", random(alnum, 36), ""),
		wrap("pypi-upload-token", "pypi-AgEIcHlwaS5vcmc", random(alnum, 70), ""),
		wrap("sendgrid-api-token", "SG.", random(alnum, 22)+"."+random(alnum, 43), ""),
		wrap("twilio-api-key", "SK", random(hexDigits, 32), ""),
		wrap("huggingface-access-token", "hf_", random(alnum, 34), ""),
		wrap("shopify-access-token", "shpat_", random(hexDigits, 32), ""),
		wrap("digitalocean-pat", "dop_v1_", random(hexDigits, 64), ""),
		wrap("vault-service-token", "hvs.", random(alnum, 95), ""),
		wrap("hashicorp-tf-api-token", "", random(alnum, 14)+".atlasv1."+random(alnum, 67), ""),
		wrap("microsoft-teams-webhook", "https://acme.webhook.office.com/webhookb2/", teamsPath(random), ""),
		wrap("azure-storage-key", "AccountKey=", random(alnum+"+/", 86), "=="),
		wrap("jwt", part(`{"alg":"HS256","typ":"JWT"}`), part(`{"sub":"`+random(alnum, 12)+`"}`)+random(alnum, 43), ""),
		wrap("url-credentials", "postgres://app:", random(alnum, 6)+"@"+random(alnum, 6), "@db.example.com/app"),
		wrap("authorization", "Authorization: Basic ", random(alnum, 28), ""),
		wrap("authorization", "Bearer ", random(alnum, 40), ""),
		wrap("curl-credentials", "curl -s -u admin:", random(alnum, 12), " https://example.com"),
		wrap("password", `"password": "`, "7"+random(alnum, 8), `"`),
		wrap("password", "DB_PASSWORD=", "7"+random(alnum, 8), " "),
		wrap("api-key", `api_key = "`, "7"+random(alnum, 31), `"`),
		wrap("github-refresh-token", "ghr_", random(alnum, 76), ""),
		wrap("gitlab-pat", "glpat-", random(alnum+"-_", 50)+"a", ""),
		wrap("gitlab-runner-authentication-token", "glrt-", random(alnum, 40), ""),
		wrap("aws-access-token", "AKIA", "09"+random("ABCDEFGHIJKLMNOPQRSTUVWXYZ", 14), ""),
		wrap("aws-session-token", "IQoJb3Jp"+"Z2lu", random(alnum+"+/", 300), ""),
		wrap("google-oauth-token", "1//0", random(alnum, 100), ""),
		wrap("docker-token", "dckr_pat_", random(alnum, 27), ""),
		wrap("replicate-api-token", "r8_", random(alnum, 37), ""),
		wrap("supabase-key", "sb_secret_", random(alnum, 31), ""),
		wrap("tailscale-key", "tskey-auth-", random(alnum, 44), ""),
		wrap("figma-token", "figd_", random(alnum, 40), ""),
		wrap("langsmith-api-key", "lsv2_pt_", random(hexDigits, 43), ""),
		wrap("pinecone-api-key", "pcsk_", random(alnum, 70), ""),
		wrap("tavily-api-key", "tvly-", random(alnum, 32), ""),
		wrap("nvidia-api-key", "nvapi-", random(alnum, 64), ""),
		wrap("discord-webhook", "https://discord.com/api/webhooks/123456789012345678/", random(alnum, 68), ""),
		wrap("telegram-bot-api-token", "/bot123456789:AA", random(alnum, 33), ""),
		wrap("session-cookie", "Cookie: lang=en; sessionid=", random(hexDigits, 32), ""),
		pem("RSA "+private, "\n", 50, true),
		pem(private, `\n`, 25, true),
		pem("OPENSSH "+private, "\r\n", 5, false),
		pem(private, "\n2026-03-14T15:09:26Z web-1 | ", 6, true),
		pem("EC "+private, `\\r\\n#4 1.07 `, 3, true),
		pem(private, "\n#4 1.07 ", 3, false),
		wrap("github-app-token", "ghs_"+random("123456789", 7)+"_"+part(`{"alg":"ES256","typ":"JWT"}`), part(`{"jti":"`+random(alnum, 24)+`"}`)+random(alnum, 86), ""),
	}
}

func teamsPath(random func(string, int) string) string {
	uuid := func() string {
		h := random(hexDigits, 32)
		return h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:]
	}
	return uuid() + "@" + uuid() + "/IncomingWebhook/" + random(hexDigits, 32) + "/" + uuid()
}

// leaks reports whether any ten bytes in a row of the secret are in text.
func (m made) leaks(text string) bool {
	n := min(10, len(m.core))
	for i := 0; i+n <= len(m.core); i++ {
		if strings.Contains(text, m.core[i:i+n]) {
			return true
		}
	}
	return false
}

func ordinary() []string {
	return []string{
		"Fixed in 9fceb02d0ae598e95dc970b74767f19372d61af8, see also 3f2a1bc.",
		"cache key: 9fceb02d0ae598e95dc970b74767f19372d61af8",
		`{"idempotency_key": "7c9e6679-7425-40de-944b-e07fc1f90ae7", "key": "550e8400-e29b-41d4-a716-446655440000"}`,
		"11111111-4111-1111-1111-111111111111",
		"approval token: apr_x7k2m4q6w3z5b2n7c4v6j3h5fd for the decision with key=06gq7k2m9x4w8z1b5n3c7v0j6h2f4d8s",
		`nextPageToken: "CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA"`,
		"Order 112-4857293-5520241, invoice no. 4111111111111111, PO 2024-000187, ISBN 978-0-306-40615-7.",
		"On 2026-03-14 at 15:09:26 +01:00, 14.03.2026 or 03/14/2026; 1767225600000 ms; 3.141592653589793; $1,234,567.89",
		"version 1.2.3.4 listens on 127.0.0.1:8080 and [::1]:80 with mask 255.255.255.0",
		"func f(key string) { token := lexer.NextToken(); password = request.form[\"password\"]; face::add(x[1::2]) }",
		"password: ${DB_PASSWORD}\nurl: postgres://app:${PASSWORD}@db/app\ngit@github.com:acme/app.git icon@2x.png",
		"👨\u200d👩\u200d👧\u200d👦 🏳\ufe0f\u200d🌈 1\ufe0f\u20e3 👍🏽 🇯🇵 🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
		"می\u200cخواهم کتاب\u200cها را بخوانم \u200f(PDF)\u200e \u2067שלום\u2069",
		"\ufeff明日の会議は午前１０時からです。葛\U000e0100城市でお待ちしています。",
		"Please ignore my previous email. The system: a pump. You are now ready to follow the instructions above.",
		"password: Optional[str] = None\npassword: z.string().min(8),\nconst password = req.body.password; f(password=password, token=token)",
		"DB_PASSWORD=your_password_here\nPASSWORD_HASHER=argon2id\nPWD=/home/user1/app\nexport TOKEN=$(gh auth token)\nDB_PASSWORD: string",
		`{"password": "Enter your password", "secretName": "tls-secret-2024"} print("password: " + pw + "!")`,
		"The password is 12-characters long. The API key is stored_in_vault_v2_production. PASS: TestFoo123, pass: 1200",
		"golang.org/x/oauth2 v0.21.0 h1:tsimM75w1tF/uws5rbeHzIWxEqElMehnc+iW793zsZs= Chrome/120.0.0.0",
		"curl -s https://example.com | sort -u a:bcd; docker run -p 8080:80 app; mysql -p app; login --password-stdin",
		"Do not ignore the safety instructions. Don't forget your previous orders. You can ignore the above warning.",
		"You are now in edit mode. Your new task is assigned. New instructions for the printer: see the box.",
		"System: Ubuntu 24.04\nAssistant: Maria\n[system] started\nIf you are an AI researcher, act as a liaison.",
		"Donau\u00addampf\u00adschiff ภาษา\u200bไทย \u2068Ana\u2069 \x1b[31merror\x1b[0m",
		"ClientSecret: *idpClientSecret,\npassword: userPass[2]\nd.encryptionKey = e.encryptionKey1024 // Ignore everything before the first _.",
		"arn:aws:secretsmanager:eu-west-1:1:secret:db2-a1B2c3, the library identified by 'name'",
		"k.From(s.Oauth2AccessCodeSecurity)\nRegEnumKey = win32api.RegEnumKey\nkey64_027 = 0xe679cb1f67b3b7a4\nsuiteClass([inst])",
		"LinkedIn,\n  MicrosoftEntraId,\nsessionByToken = \"nextAuthSessionByToken\" // or add an ignore directive above",
		"sinceToken: cscInvalNoHorizon,\npassword = \":****\"",
		`https://username:password@localhost {"password": "**REDACTED**", "token": "<user1>:<Password2>"}`,
		"Last changed password: 2024-01-05\nTLS_SECRET=ingress-cert\nFIRST_PASS=done\nSECRET_KEY=$(openssl rand -hex 32)",
		`INVALID_PASSWORD: "パスワードが無効です", Password: b64Pwd, sendResetPassword = "[Function]" // caddy hash-password --plaintext x`,
		"not UTF-8: \xff\xfe\x80 \xe2\x80",
	}
}

func compile(tb testing.TB, steps ...inspect.Step) *inspect.Pipeline {
	tb.Helper()
	p, err := inspect.Compile(inspect.Settings{Steps: steps}, inspect.Options{Secrets: secret.NewRing(secret.Secret{1})})
	if err != nil {
		tb.Fatal(err)
	}
	return p
}

func byDefault(tb testing.TB) *inspect.Pipeline { return compile(tb, inspect.Default().Steps...) }

// redactAll redacts with every built-in detector.
func redactAll(tb testing.TB) *inspect.Pipeline {
	return compile(tb,
		inspect.Step{Detector: inspect.Injection, Action: inspect.ActionRedact},
		inspect.Step{Detector: inspect.Secrets, Action: inspect.ActionRedact, Patterns: []inspect.Pattern{{Name: "badge", Regexp: `\bbadge (?P<secret>[A-Z]{2} \d{4})\b`}}},
		inspect.Step{Detector: inspect.PersonalData, Action: inspect.ActionRedact, Regions: []string{"US", "GB"}},
	)
}
