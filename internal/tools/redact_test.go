package tools

import (
	"testing"

	"github.com/cubby/cubby/internal/config"
)

func TestCredentialsInEveryPlaceAreRedacted(t *testing.T) {
	for name, spec := range map[string]config.MCPServer{
		"env":          {Env: map[string]string{"K": secret}},
		"key in lines": {Env: map[string]string{"K": "-----BEGIN\n" + secret + "\n-----END"}},
		"variable":     {Substituted: []string{secret}},
		"flag":         {Args: []string{"--api-key", secret}},
		"joined flag":  {Args: []string{"--token=" + secret}},
		"docker":       {Args: []string{"run", "-e", "GITHUB_TOKEN=" + secret}},
		"database":     {Args: []string{"postgres://app:" + secret + "@db/app"}},
		"header":       {Headers: map[string]string{"Cookie": "a=1; session=" + secret}},
		"query":        {URL: "https://h.example/mcp?key=" + secret},
		"path":         {URL: "https://h.example/" + secret + "/mcp"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRedactor(spec)
			equal(t, r.clean("got "+secret+", a=1", 100), "got [redacted], a=1")
			equal(t, r.clean("got "+secret, 10), "got [redacted] [...]")
		})
	}
}
