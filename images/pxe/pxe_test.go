package pxe

import (
	"strings"
	"testing"
)

func TestScriptNamesEachInitrdTwice(t *testing.T) {
	actual, err := renderScript([]string{"quiet", `a="$b;c"#`})
	expected := "#!ipxe\nimgfree\nkernel kernel initrd=initrd initrd=os.img initrd=node.img quiet a=\"$b;c\"#\n" +
		"initrd initrd\ninitrd os.img\ninitrd node.img\nboot\n"
	if err != nil || actual != expected {
		t.Errorf("got %q, %v; expected %q", actual, err, expected)
	}
}

func TestScriptRejectsArgumentsWithIPXESyntax(t *testing.T) {
	for _, arg := range []string{"a=${mac}", "||", "&&", ";", "#a", `a\`, "a\nshell", "a b"} {
		if _, err := renderScript([]string{"quiet", arg}); err == nil || !strings.Contains(err.Error(), "base.kernelArgs") {
			t.Errorf("%q: got %v, expected an error about base.kernelArgs", arg, err)
		}
	}
}
