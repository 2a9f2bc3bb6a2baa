package upstream

import "testing"

func TestDataExpressionsHaveTheTypedFunctions(t *testing.T) {
	in, err := newInstance(map[string]string{
		"id": `string(path(arguments.file, "/srv"))`, "host": `cel.bind(u, url(arguments.link), u.host)`,
	})
	if err != nil {
		t.Fatal(err)
	}
	data, err := in.Build(map[string]any{"file": "a/../b", "link": "https://ACME.example./a"})
	if fields := data.AsMap(); err != nil || fields["id"] != "/srv/b" || fields["host"] != "acme.example" || !in.Reads.At("link").Whole {
		t.Errorf("got %v, %v", fields, err)
	}
	if _, err := in.Build(map[string]any{"file": "~/b", "link": "https://acme.example"}); err == nil {
		t.Error("a path in a home folder was accepted")
	}
}
