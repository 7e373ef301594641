package units

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

// formatTaints returns the value of the kubelet's --register-with-taints.
func formatTaints(taints []slotupdate.Taint) string {
	items := make([]string, len(taints))
	for i, t := range taints {
		items[i] = (&corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)}).ToString()
	}
	return strings.Join(items, ",")
}

// mergeTaints adds the generated taints to the user's registerWithTaints, so that a control-plane node retains its role taint.
func (b *machineBuilder) mergeTaints(configValue any) (merged []slotupdate.Taint) {
	b.recordError(json.Unmarshal(b.marshalJSON(configValue), &merged))
	for _, t := range b.buildNodeTaints() {
		if !slices.ContainsFunc(merged, func(other slotupdate.Taint) bool { return other.Key == t.Key && other.Effect == t.Effect }) {
			merged = append(merged, t)
		}
	}
	return merged
}
