package ignition

import (
	"encoding/base64"
	"unicode/utf8"
)

// encodeDataURL encodes text content with the fewest escapes that RFC 2397 allows. The result is readable, and gzip can
// exploit the redundancy between files, which base64 or per-file compression would prevent.
func encodeDataURL(content []byte) string {
	if !utf8.Valid(content) {
		return "data:;base64," + base64.StdEncoding.EncodeToString(content)
	}
	const hex = "0123456789ABCDEF"
	url := append(make([]byte, 0, len(content)*3/2+8), "data:,"...)
	for _, c := range content {
		if needsEscape(c) {
			url = append(url, '%', hex[c>>4], hex[c&15])
		} else {
			url = append(url, c)
		}
	}
	return string(url)
}

func needsEscape(c byte) bool {
	switch c {
	case '"', '#', '%', '<', '>', '?', '[', '\\', ']', '^', '`', '{', '|', '}':
		return true
	}
	return c <= ' ' || c > '~'
}
