package cluster

import (
	"slices"
	"strings"
)

// mergedFlags are the list flags whose generated items are preserved when the user sets the flag. Replacing the list
// would remove a restriction or a setting that the user never named, such as NodeRestriction or -csrapproving.
var mergedFlags = []string{
	"enable-admission-plugins", "controllers", "feature-gates", "node-labels", "register-with-taints", "requestheader-allowed-names",
}

// ApplyTo overrides generated flags with the user's. A nil value removes a flag, and a value replaces it,
// except that the generated items of the flags in mergedFlags are preserved unless the user names them.
func (a Args) ApplyTo(flags map[string]string) {
	for name, value := range a {
		switch {
		case value == nil:
			delete(flags, name)
		case slices.Contains(mergedFlags, name):
			flags[name] = mergeItems(*value, flags[name])
		default:
			flags[name] = *value
		}
	}
	// kube-apiserver exits if a plugin is both enabled and disabled.
	if enabled, isSet := flags["enable-admission-plugins"]; isSet {
		disabled := a.getItems("disable-admission-plugins")
		flags["enable-admission-plugins"] = strings.Join(slices.DeleteFunc(splitItems(enabled), func(plugin string) bool {
			return slices.Contains(disabled, plugin)
		}), ",")
	}
}

// mergeItems appends the generated items whose keys are missing from userList. User items are first, because
// kube-controller-manager takes the first item that names a controller by any of its aliases. The wildcard
// is not appended: a list of controllers without it is exhaustive.
func mergeItems(userList, generatedList string) string {
	merged := splitItems(userList)
	for _, item := range splitItems(generatedList) {
		if item != "*" && !slices.ContainsFunc(merged, func(other string) bool { return getItemKey(other) == getItemKey(item) }) {
			merged = append(merged, item)
		}
	}
	return strings.Join(merged, ",")
}

// getItemKey returns the identifying part of an item of the form name, -name, name=value or name=value:Effect.
func getItemKey(item string) string {
	pair, effect, _ := strings.Cut(strings.TrimPrefix(item, "kube:"), ":")
	name, _, _ := strings.Cut(pair, "=")
	return strings.TrimSpace(strings.TrimPrefix(name, "-")) + ":" + effect
}

func splitItems(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
}

// GetValue returns the user's value of a flag. It is empty if the flag is absent or removed.
func (a Args) GetValue(name string) string {
	if value := a[name]; value != nil {
		return *value
	}
	return ""
}

func (a Args) getItems(name string) []string { return splitItems(a.GetValue(name)) }

// isCleared reports whether the user removes a flag or sets it to the empty string.
func (a Args) isCleared(name string) bool {
	_, isListed := a[name]
	return isListed && a.GetValue(name) == ""
}

// IsRemoved reports whether the user removes a flag with null.
func (a Args) IsRemoved(name string) bool {
	value, isListed := a[name]
	return isListed && value == nil
}
