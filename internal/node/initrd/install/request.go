package install

import (
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/kubekiln/kubekiln/images/slot"
)

// applyReinstallArgument converts the kernel argument slot.ArgReinstall into spec's reinstall request.
// The ISO's menu adds the argument for one boot. A boot script or base.kernelArgs repeats it at every boot,
// so there its value determines the install ID.
func (in Installer) applyReinstallArgument(spec *slot.Spec) {
	if !in.Reinstall || spec.Reinstall {
		return
	}
	spec.Reinstall = true
	inBootScript := slices.ContainsFunc(spec.KernelArgs, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return name == slot.ArgReinstall
	})
	if in.Netboot || inBootScript || in.ReinstallValue != "" {
		spec.InstallID = uuid.NewSHA1(uuid.Nil, []byte(slot.ArgReinstall+"="+in.ReinstallValue))
	}
}
