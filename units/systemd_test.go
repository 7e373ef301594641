package units

import (
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// specialCharacterText generates strings that are biased towards systemd's special characters.
var specialCharacterText = rapid.StringOf(rapid.OneOf(rapid.RuneFrom([]rune(" \t\n\r%$\"'\\;#`{}=n")), rapid.RuneFrom([]rune("abé世"))))

func TestEscapeExecArgumentRoundTripsAsSingleArgument(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := specialCharacterText.Draw(t, "text")
		token := escapeExecArgument(text)
		if strings.ContainsAny(token, "\n\r") {
			t.Fatalf("%q spans lines", token)
		}
		if strings.HasPrefix(token, `"`) {
			var err error
			if token, err = strconv.Unquote(token); err != nil {
				t.Fatal(err)
			}
		} else if token == "" || strings.ContainsAny(token, " \t\"'\\;") {
			t.Fatalf("%q needs quotes", token)
		}
		if unescaped := strings.NewReplacer("%%", "", "$$", "").Replace(token); strings.ContainsAny(unescaped, "%$") {
			t.Fatalf("systemd would expand %q", token)
		}
		if actual := strings.NewReplacer("%%", "%", "$$", "$").Replace(token); actual != text {
			t.Fatalf("got %q, expected %q", actual, text)
		}
	})
}
