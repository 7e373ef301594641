package cluster

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	lowercase = "abcdefghijklmnopqrstuvwxyz"
	digits    = "0123456789"
	alnum     = lowercase + "ABCDEFGHIJKLMNOPQRSTUVWXYZ" + digits
)

// ImageComponents lists the keys of images.names.
var ImageComponents = []string{
	"pause", "coredns", "kube-network-policies", "kube-apiserver", "kube-controller-manager", "kube-scheduler",
	"nodeLocalDNS", "dnsAutoscaler", "ingress",
}

// charsetFormats are the formats that only restrict length and characters.
var charsetFormats = map[string]struct {
	first, rest string
	max         int
	hint        string
}{
	"account":         {lowercase + "_", lowercase + digits + "_-", 26, "an account name; use at most 26 lower-case letters, digits, _ and -"},
	"age recipient":   {"a", lowercase + digits, 4096, "an age public key; specify the age1... line that age-keygen prints"},
	"flag":            {lowercase, alnum + "-_.", 128, "a flag name; write name: value, such as v: 2"},
	"header":          {alnum, alnum + "-_", 128, "an HTTP header name; use letters, digits and dashes"},
	"kernel argument": {alnum, alnum + "-_.,:=/+@%", 1024, "one kernel argument; list each by itself, without spaces, quotes or shell characters"},
	"module":          {alnum, alnum + "-_", 64, "a kernel module; specify its bare name, such as ip_vs"},
	"package":         {lowercase + digits, lowercase + digits + "+-.", 128, "a Debian package; list each name by itself, such as open-iscsi"},
	"sysctl":          {lowercase, alnum + "-_./*:@", 256, "a kernel parameter; write a name such as vm.max_map_count"},
	"volume group":    {alnum + "_", alnum + "+_.-", 127, "a volume group name; use letters, digits and +_.-"},
	"zone":            {alnum, alnum + "-_", 17, "a firewalld zone; use at most 17 letters, digits, _ and -"},
}

// checkFormat validates s against the format that an is or keys tag names, and returns its
// canonical form. Errors for the formats of secrets never include the value.
func checkFormat(format, s string) (string, error) {
	if format == "text" {
		return s, nil
	}
	if strings.ContainsFunc(s, isControl) {
		return "", errors.New("contains a line break or control character; write it on one line")
	}
	if format == "" {
		return s, nil
	}
	s = strings.TrimSpace(s)
	if rule, ok := charsetFormats[format]; ok {
		if strings.HasPrefix(s, "AGE-SECRET-KEY-") {
			return "", errors.New("is a private age key; specify the public one, which age-keygen -y prints")
		}
		return s, requireValid(s != "" && len(s) <= rule.max && containsOnly(s[:1], rule.first) && containsOnly(s, rule.rest), s, rule.hint)
	}
	switch format {
	case "label":
		return strings.ToLower(s), requireValid(isDNSLabel(strings.ToLower(s)), s, "a valid name; use at most 63 letters, digits and inner dashes")
	case "domain":
		return checkDomain(s)
	case "host":
		return checkHost(s)
	case "host name":
		return checkHostName(s)
	case "certificate name":
		if domain, isWildcard := strings.CutPrefix(s, "*."); isWildcard {
			domain, err := checkDomain(domain)
			return "*." + domain, err
		}
		return checkHost(s)
	case "word":
		return s, requireValid(!strings.ContainsAny(s, " ,\"'\\"), s, "a single value; omit spaces, commas and quotes, and write several as a list")
	case "path", "writable path", "device", "socket":
		return checkPath(format, s)
	case "date":
		_, err := time.Parse(time.DateOnly, s)
		return s, requireValid(err == nil, s, "a date; write YYYY-MM-DD, such as 2027-01-31")
	case "URL":
		return s, checkURL(s, "https", "http")
	case "storage URL":
		return s, checkURL(s, "https", "http", "s3", "gs", "tftp")
	case "proxy URL":
		return checkProxy(s)
	case "registry":
		return checkRegistry(s)
	case "repository", "image":
		return checkImage(format, s)
	case "image component":
		if s == "hyperkube" {
			return "", errors.New(removedKeyHints[s])
		}
		return parseEnum(s, ImageComponents...)
	case "label key":
		return s, checkLabelKey(s)
	case "label value":
		return s, requireValid(s == "" || isLabelSegment(s), s, "a label value; use at most 63 letters, digits and inner -_.")
	case "token":
		return s, checkToken(s)
	case "token group":
		name, ok := strings.CutPrefix(s, "system:bootstrappers:")
		valid := ok && name != "" && len(name) <= 256 && containsOnly(name, lowercase+digits+":-") && containsOnly(name[len(name)-1:], lowercase+digits)
		return s, requireValid(valid, s, "a bootstrap group; write system:bootstrappers: and then lower-case letters, digits, : and -")
	case "SSH key":
		return s, checkSSHKey(s)
	case "unit":
		return s, checkUnitName(s)
	case "cloud provider":
		return "external", requireValid(strings.EqualFold(s, "external"), s, "a provider that Kubernetes supports, "+
			"since 1.31 removed the in-tree ones; write external, and put your cloud's controller manager in addons.manifests")
	}
	panic("cluster: a field's tag names the unknown format " + format)
}

func requireValid(valid bool, s, description string) error {
	if valid {
		return nil
	}
	return fmt.Errorf("%s is not %s", quoteRedacted(s), description)
}

func containsOnly(s, allowed string) bool { return strings.Trim(s, allowed) == "" }

// checkHostName applies the limit of the kubernetes.io/hostname label, which is below the kernel's.
func checkHostName(s string) (string, error) {
	name, err := checkDomain(s)
	if err != nil {
		return "", err
	}
	first, _, _ := strings.Cut(name, ".")
	return name, requireValid(len(name) <= 63 && first != "localhost", s, "a node name; use at most 63 characters, and not localhost")
}

func checkPath(format, s string) (string, error) {
	if format == "socket" {
		s = strings.TrimPrefix(s, "unix://")
	}
	if !path.IsAbs(s) || len(s) > 1024 || slices.Contains(strings.Split(s, "/"), "..") || path.Clean(s) == "/" {
		return "", requireValid(false, s, "an absolute path on the machine; start it with / and omit ..")
	}
	s = path.Clean(s)
	switch {
	case format == "writable path":
		return s, requireValid(isUnderDirectory(s, "/etc", "/var", "/opt"), s, "under /etc, /var or /opt; the rest of a machine may be read-only")
	case format == "device":
		return s, requireValid(isUnderDirectory(s, "/dev"), s, "a device; write a path such as /dev/sda")
	case format == "socket" && len(s) > 100:
		return "", requireValid(false, s, "short enough for a socket; use at most 100 characters")
	}
	// These paths appear in list values of units and flags, whose parsers have no common quoting syntax.
	return s, requireValid(containsOnly(s, alnum+"/._-+@"), s, "a plain path; use letters, digits and /._-+@")
}

func isUnderDirectory(file string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(file, dir+"/") })
}

// checkURL omits the URL from its error, since it may contain a password.
func checkURL(s string, schemes ...string) error {
	u, err := url.Parse(s)
	if err == nil && slices.Contains(schemes, u.Scheme) && u.Hostname() != "" && !strings.ContainsAny(s, " \"\\<>`") {
		if _, err := parsePort(u.Port()); err == nil || u.Port() == "" {
			return nil
		}
	}
	return fmt.Errorf("is not a valid URL; start it with %s://, name a host, and percent-encode spaces and quotes",
		strings.Join(schemes, ":// or "))
}

// checkProxy percent-encodes unescaped credentials, since Go ignores a proxy that it cannot parse.
func checkProxy(s string) (string, error) {
	scheme, rest, _ := strings.Cut(s, "://")
	if atSignIndex := strings.LastIndex(rest, "@"); atSignIndex >= 0 && (checkURL(s, scheme) != nil || strings.ContainsAny(rest[:atSignIndex], "/?#")) {
		user, password, _ := strings.Cut(rest[:atSignIndex], ":")
		s = scheme + "://" + url.UserPassword(user, password).String() + rest[atSignIndex:]
	}
	return s, checkURL(s, "http", "https", "socks5")
}

func checkRegistry(s string) (string, error) {
	h, err := parseHostPort(s)
	switch {
	case err != nil:
		return "", requireValid(false, s, "a registry host; use one such as registry.example.com:5000, without a path")
	case h.Port != 0:
		return h.String(), nil
	case strings.Contains(h.Host, ":"):
		return "[" + h.Host + "]", nil
	}
	return h.Host, nil
}

func checkImage(format, s string) (string, error) {
	s = strings.TrimSuffix(s, "/")
	name, digest, pinned := strings.Cut(s, "@sha256:")
	tag, tagged := "", false
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") && (format == "image" || strings.Contains(name, "/")) {
		name, tag, tagged = name[:colon], name[colon+1:], true
	}
	valid := (!pinned || len(digest) == 64 && containsOnly(digest, digits+"abcdef")) &&
		(!tagged || tag != "" && len(tag) <= 128 && containsOnly(tag, alnum+"_.-"))
	for i, part := range strings.Split(name, "/") {
		_, err := checkRegistry(part)
		valid = valid && part != "" && (containsOnly(part, lowercase+digits+"._-") || i == 0 && err == nil)
	}
	if format == "repository" {
		return s, requireValid(valid && !pinned && !tagged, s, "a repository; use one such as registry.example.com/k8s, without a scheme or tag")
	}
	return s, requireValid(valid, s, "an image name; use one such as pause:3.10 or registry.example.com/k8s/pause:3.10")
}

func checkToken(s string) error {
	id, secret, _ := strings.Cut(s, ".")
	if len(id) != 6 || len(secret) != 16 || !containsOnly(id+secret, lowercase+digits) {
		return errors.New("is not a bootstrap token; write 6 lower-case letters or digits, a dot and 16 more, or omit it to generate one")
	}
	if secret == "0123456789abcdef" || secret == "f395accd246ae52d" {
		return errors.New("is the example token from the Kubernetes documentation, which anyone can use; omit it to generate one")
	}
	return nil
}

// checkSSHKey looks for a key type followed by a key of that type. Options may precede the type.
func checkSSHKey(s string) error {
	fields := strings.Fields(s)
	for i := 1; i < len(fields); i++ {
		blob, err := base64.StdEncoding.DecodeString(fields[i])
		kind := fields[i-1]
		header := string(binary.BigEndian.AppendUint32(nil, uint32(len(kind)))) + kind
		if err == nil && len(blob) > len(header) && strings.HasPrefix(string(blob), header) {
			return nil
		}
	}
	return errors.New("is not a public SSH key; paste the complete line of a .pub file, which starts with a type such as ssh-ed25519")
}

func checkUnitName(s string) error {
	kinds := []string{".service", ".socket", ".timer", ".path", ".mount", ".automount", ".swap", ".target", ".slice"}
	valid := slices.Contains(kinds, path.Ext(s)) && len(s) <= 255 && containsOnly(s, alnum+`:-_.\@`) && containsOnly(s[:1], alnum)
	return requireValid(valid, s, "a unit name; use one such as hello.service or backup.timer")
}
