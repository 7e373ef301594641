package cluster

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestPluginIsEnabledUnlessDisabledByName(t *testing.T) {
	plugins := []string{"NodeRestriction", "AlwaysPullImages", "DenyServiceExternalIPs", "PodNodeSelector"}
	subset := rapid.SliceOfDistinct(rapid.SampledFrom(plugins), rapid.ID)
	rapid.Check(t, func(r *rapid.T) {
		generated, enabled, disabled := subset.Draw(r, "generated"), subset.Draw(r, "enabled"), subset.Draw(r, "disabled")
		flags := map[string]string{"enable-admission-plugins": strings.Join(generated, ",")}
		Args{"enable-admission-plugins": new(strings.Join(enabled, ",")), "disable-admission-plugins": new(strings.Join(disabled, ","))}.ApplyTo(flags)
		for _, plugin := range plugins {
			expectedCount := 0
			if slices.Contains(slices.Concat(generated, enabled), plugin) && !slices.Contains(disabled, plugin) {
				expectedCount = 1
			}
			if count := strings.Count(flags["enable-admission-plugins"], plugin); count != expectedCount {
				r.Fatalf("%s occurs %d times in %v, expected %d", plugin, count, flags, expectedCount)
			}
		}
	})
}
