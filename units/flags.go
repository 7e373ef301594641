package units

import (
	"slices"
	"strconv"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
)

// flags maps the names of a component's flags, without dashes, to their values.
type flags map[string]string

// withOverrides applies args, which take precedence over the generated flags.
func (f flags) withOverrides(args cluster.Args) flags {
	args.ApplyTo(f)
	return f
}

// withFeatureGates adds the feature gates that apply to every Kubernetes component.
func (f flags) withFeatureGates(gates map[string]bool) flags {
	var list []string
	for _, name := range sortedKeys(gates) {
		list = append(list, name+"="+strconv.FormatBool(gates[name]))
	}
	if len(list) > 0 {
		f["feature-gates"] = strings.Join(list, ",")
	}
	return f
}

// formatArgs returns the flags as arguments, in name order, each passed through escape.
func (f flags) formatArgs(escape func(string) string) []string {
	var list []string
	for _, name := range sortedKeys(f) {
		list = append(list, escape("--"+name+"="+f[name]))
	}
	return list
}

// formatExecLine returns the value of an ExecStart setting.
func (f flags) formatExecLine(binary string) string {
	return joinExecLine(binary, f.formatArgs(escapeExecArgument)...)
}

// formatNodeExecLine is formatExecLine for a binary that needs the node's identity. identity maps a flag to its
// variable in config.EnvFile, which supplies the values that are unknown until boot.
func (b *machineBuilder) formatNodeExecLine(binary string, f flags, args cluster.Args, identity map[string]string) string {
	buildTimeValues := map[string]string{}
	if b.node != nil {
		buildTimeValues["NODE_NAME"], buildTimeValues["NODE_IP"] = b.node.Name, joinWithCommas(b.node.IPs())
	}
	var runtimeFlags []string
	for name, variable := range identity {
		if value := buildTimeValues[variable]; value != "" {
			f[name] = value
		} else if _, overridden := args[name]; !overridden {
			runtimeFlags = append(runtimeFlags, "--"+name+"=${"+variable+"}")
		}
	}
	arguments := append(f.withOverrides(args).formatArgs(escapeExecArgument), runtimeFlags...)
	slices.Sort(arguments)
	return joinExecLine(binary, arguments...)
}
