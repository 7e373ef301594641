package cluster

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/kubekiln/kubekiln/internal/lib/upstream"
)

// binaryBySection maps a section that contains args to the binary that receives them.
var binaryBySection = map[string]string{
	"apiServer": "kube-apiserver", "controllerManager": "kube-controller-manager", "scheduler": "kube-scheduler",
	"etcd": "etcd", "kubelet": "kubelet", "kubeProxy": "kube-proxy",
}

func (l *loader) decodeArgs(n *yaml.Node, args *Args, field string) {
	if !l.reserveInheritedEntries(n, field, len(*args)) {
		return
	}
	section := strings.TrimSuffix(field, ".args")
	component := binaryBySection[section[strings.LastIndex(section, ".")+1:]]
	merged, lines := Args{}, map[string]int{}
	maps.Copy(merged, *args)
	for _, e := range l.decodeMapping(n, field) {
		name := strings.TrimLeft(e.key.Value, "-")
		flagField := joinFieldPath(field, name)
		var value *string
		if !isNull(e.value) {
			var parts []string
			for _, item := range listItems(e.value) {
				part, _ := l.decodeScalar(resolveAlias(item), flagField, &Key{})
				parts = append(parts, part)
			}
			value = new(strings.Join(parts, ","))
		}
		if line, repeated := lines[name]; repeated {
			l.rejectf(e.key, flagField, "duplicates the key in line %d; keep one of them", line)
		} else if isEmptyList(e.value) && !slices.Contains(mergedFlags, name) {
			l.rejectf(e.key, flagField, `is an empty list, which %s may read as no limit; list the values, `+
				`or write null to remove the flag or "" to pass it empty`,
				component)
		} else if !l.rejectedFields[flagField] && !l.isFull() {
			if err := checkFlag(component, name, value, l.cluster.Kubernetes); err != nil {
				l.rejectf(e.key, flagField, "%v", err)
			}
		}
		lines[name], merged[name] = e.key.Line, value
	}
	*args = merged
}

// checkFlag rejects a flag that the component would reject at startup, or that conflicts with another setting.
func checkFlag(component, name string, value *string, v Version) error {
	if _, err := checkFormat("flag", name); err != nil || name != strings.TrimSpace(name) {
		return requireValid(false, name, charsetFormats["flag"].hint)
	}
	if reason, isManaged := managedFlags[component][name]; isManaged {
		return errors.New(reason)
	}
	if (value == nil || *value == "") && slices.Contains(requiredFlags[component], name) {
		return fmt.Errorf("%s cannot work without this flag; set a value, or remove the override", component)
	}
	kind, err := lookUpKind(upstream.Flags(component), component+" flag", name, v)
	if err != nil {
		if migrationHint, isRemoved := RemovedFlagHints[component][name]; isRemoved {
			return fmt.Errorf("%s has no such flag with Kubernetes 1.%d; %s", component, v.Minor, migrationHint)
		}
		if plain, ok := strings.CutPrefix(name, "experimental-"); ok && checkFlag(component, plain, value, v) == nil {
			return fmt.Errorf("%s has no such flag with Kubernetes 1.%d; it is now %s", component, v.Minor, plain)
		}
		return err
	}
	if value == nil {
		return nil
	}
	if choices := flagChoices[name]; choices != nil && !slices.Contains(choices, *value) {
		return fmt.Errorf("%s would reject %s; write one of %s", component, quoteRedacted(*value), strings.Join(choices, ", "))
	}
	if err := cmp.Or(checkCommandLineValue(*value), checkValueType(kind, *value), checkBounds(name, *value)); err != nil {
		return err
	}
	for item := range strings.SplitSeq(*value, ",") {
		if err := checkFlagItem(component, name, item, v); err != nil && item != "" {
			return err
		}
	}
	return nil
}

// lookUpKind returns the kind of a name in one of the upstream tables. If v is zero, every name is accepted.
func lookUpKind(table upstream.Table, description, name string, v Version) (string, error) {
	kind, ok := table.LookupKind(name, v.Minor)
	if ok || v.Minor == 0 {
		return kind, nil
	}
	if first, last, exists := table.LookupVersionRange(name); exists && first > v.Minor {
		return "", fmt.Errorf("this %s was added in Kubernetes 1.%d; remove it, or upgrade kubernetes", description, first)
	} else if exists {
		return "", fmt.Errorf("this %s was removed after Kubernetes 1.%d; remove it", description, last)
	}
	if best, isClose := findClosestMatch(name, table.ListNames(v.Minor)); isClose {
		return "", fmt.Errorf("%s is not a known %s in Kubernetes 1.%d; did you mean %q?", quoteRedacted(name), description, v.Minor, best)
	}
	return "", fmt.Errorf("%s is not a known %s in Kubernetes 1.%d; check its spelling, or remove it if Kubernetes has removed it",
		quoteRedacted(name), description, v.Minor)
}

// checkValueType parses a value as Go's flag packages do.
func checkValueType(kind, value string) error {
	var err error
	var expected string
	switch kind {
	case "bool":
		_, err = strconv.ParseBool(value)
		expected = "true or false"
	case "int", "int32":
		_, err = strconv.ParseInt(value, 0, map[string]int{"int": 64, "int32": 32}[kind])
		expected = "an integer without a unit"
	case "uint":
		_, err = strconv.ParseUint(value, 0, 64)
		expected = "a non-negative integer without a unit"
	case "float":
		_, err = strconv.ParseFloat(value, 64)
		expected = "a number"
	case "duration":
		_, err = time.ParseDuration(value)
		expected = "a duration such as 30s or 1h"
	case "ip":
		_, err = netip.ParseAddr(value)
		expected = "an IP address"
	}
	if err != nil {
		return fmt.Errorf("%s would be rejected at startup; write %s", quoteRedacted(value), expected)
	}
	return nil
}

// checkFlagItem checks one element of the flags that take lists of known names.
func checkFlagItem(component, flag, item string, v Version) error {
	name, value, _ := strings.Cut(item, "=")
	switch flag {
	case "enable-admission-plugins", "disable-admission-plugins":
		return checkAdmissionPlugin(item, v)
	case "node-labels":
		if strings.HasPrefix(name, "node-role.kubernetes.io/") {
			return errors.New("a kubelet may not set its own role label; set it under labels instead")
		}
		return checkLabelKey(name)
	case "register-with-taints":
		_, err := parseTaint(item)
		return err
	case "feature-gates":
		enabled, err := strconv.ParseBool(strings.TrimSpace(value))
		if err != nil {
			return requireValid(false, item, "a feature gate's setting; write Name=true or Name=false")
		}
		if component != "etcd" {
			return checkFeatureGate(strings.TrimPrefix(strings.TrimSpace(name), "kube:"), enabled, v)
		}
	case "tls-cipher-suites", "cipher-suites":
		// Kubernetes and etcd also accept the ChaCha20 suites without their suffix.
		matchesItem := func(s *tls.CipherSuite) bool {
			return s.Name == item || s.Name == item+"_SHA256" && strings.HasSuffix(item, "1305")
		}
		return requireValid(slices.ContainsFunc(append(tls.CipherSuites(), tls.InsecureCipherSuites()...), matchesItem),
			item, "a cipher suite; write its IANA name, such as TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256")
	}
	return nil
}

func checkFeatureGate(name string, enabled bool, v Version) error {
	kind, err := lookUpKind(upstream.FeatureGates(), "feature gate", name, v)
	if locked, parseErr := strconv.ParseBool(kind); parseErr == nil && locked != enabled {
		return fmt.Errorf("Kubernetes 1.%d has locked %s to %v; remove it", v.Minor, name, locked) //nolint:staticcheck // A proper noun.
	}
	return err
}

func checkAdmissionPlugin(name string, v Version) error {
	if migrationHint, isRemoved := removedPluginHints[name]; isRemoved {
		return fmt.Errorf("Kubernetes has removed %s; %s", name, migrationHint) //nolint:staticcheck // A proper noun.
	}
	_, err := lookUpKind(upstream.AdmissionPlugins(), "admission plugin", name, v)
	return err
}

// checkFlagConflicts reports user flags that the component rejects in combination with a generated flag.
func (l *loader) checkFlagConflicts() {
	api := &l.cluster.ControlPlane.APIServer
	authenticationConfig := api.Args["authentication-config"] != nil || api.AnonymousAuth == nil && !api.Args.IsRemoved("authentication-config")
	for name, value := range api.Args {
		field := apiField + "args." + name
		switch {
		case value == nil:
		case name == "anonymous-auth" && authenticationConfig:
			l.errorf(field, "conflicts with the authentication config; set %sanonymousAuth instead", apiField)
		case strings.HasPrefix(name, "oidc-") && authenticationConfig:
			l.errorf(field, "conflicts with the authentication config; set %sanonymousAuth, which disables that config, "+
				"or set authentication-config to a custom file with a jwt section", apiField)
		case name == "authorization-config" && !api.Args.IsRemoved("authorization-mode"):
			l.errorf(field, "conflicts with authorizationModes; add authorization-mode: null")
		case name == "disable-admission-plugins":
			for plugin := range strings.SplitSeq(*value, ",") {
				if slices.Contains(api.Args.getItems("enable-admission-plugins"), plugin) || slices.Contains(api.AdmissionPlugins, plugin) {
					l.errorf(field, "%s is also enabled, which the API server rejects; remove it from one of the lists", plugin)
				}
			}
		}
	}
	if controllers := l.cluster.ControlPlane.ControllerManager.Args; controllers["node-cidr-mask-size"] != nil && len(l.cluster.Network.Pods) > 1 {
		l.errorf("controlPlane.controllerManager.args.node-cidr-mask-size", "is not allowed with two IP families; use node-cidr-mask-size-ipv4 and -ipv6")
	}
}
