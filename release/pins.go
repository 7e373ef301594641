package release

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// GetPinKey returns a URL's key in Pins.Downloads, which is committed. It has no userinfo, so a new
// password keeps the pin. A query may be a token or may select the content, so its hash replaces it.
// A URL with neither is its own key, and so is every key.
func GetPinKey(url string) string {
	url = removeUserinfo(url)
	if base, _, hasQuery := strings.Cut(url, "?"); hasQuery {
		return base + "#query-" + hashURL(url)
	}
	return url
}

// RemoveCredentials replaces each key of Downloads by its GetPinKey, and reports whether any differed.
// Older lock files have complete URLs as keys.
func (p Pins) RemoveCredentials() (isChanged bool) {
	for _, url := range slices.Sorted(maps.Keys(p.Downloads)) {
		if key := GetPinKey(url); key != url {
			p.Downloads[key], isChanged = p.Downloads[url], true
			delete(p.Downloads, url)
		}
	}
	return isChanged
}

// removeUserinfo does not use net/url, whose String would change the escaping of the rest.
func removeUserinfo(url string) string {
	scheme, rest, _ := strings.Cut(url, "://")
	if atSignIndex := strings.LastIndex(rest[:strings.IndexAny(rest+"/", "/?#")], "@"); atSignIndex >= 0 {
		return scheme + "://" + rest[atSignIndex+1:]
	}
	return url
}

// hashURL omits the userinfo, since a published hash would allow offline guessing of the password.
func hashURL(url string) string {
	sum := sha256.Sum256([]byte(removeUserinfo(url)))
	return fmt.Sprintf("%x", sum[:8])
}
