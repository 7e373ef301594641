package cluster

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// kubeletChoices lists the allowed values of enumerated KubeletConfiguration fields.
var kubeletChoices = map[string][]string{
	"authorization.mode":      {"Webhook", "AlwaysAllow"},
	"cpuManagerPolicy":        flagChoices["cpu-manager-policy"],
	"hairpinMode":             {"promiscuous-bridge", "hairpin-veth", "none"},
	"logging.format":          flagChoices["logging-format"],
	"memoryManagerPolicy":     {"None", "Static"},
	"memorySwap.swapBehavior": {"NoSwap", "LimitedSwap"},
	"topologyManagerPolicy":   flagChoices["topology-manager-policy"],
	"topologyManagerScope":    {"container", "pod"},
}

var (
	nonNegativeRange = []string{"0", "2147483647"}
	// boundsByName contains the minimum and maximum of KubeletConfiguration fields and of flags.
	boundsByName = map[string][]string{
		"maxPods": nonNegativeRange, "podsPerCore": nonNegativeRange, "kubeAPIQPS": nonNegativeRange, "kubeAPIBurst": nonNegativeRange,
		"registryPullQPS": nonNegativeRange, "registryBurst": nonNegativeRange, "eventRecordQPS": nonNegativeRange, "eventBurst": nonNegativeRange,
		"healthzPort": {"0", "65535"}, "readOnlyPort": {"0", "65535"}, "oomScoreAdj": {"-1000", "1000"},
		"imageGCHighThresholdPercent": {"0", "100"}, "imageGCLowThresholdPercent": {"0", "100"},
		"containerLogMaxFiles": {"2", "2147483647"}, "maxParallelImagePulls": {"1", "2147483647"},

		"max-pods": nonNegativeRange, "max-requests-inflight": nonNegativeRange, "max-mutating-requests-inflight": nonNegativeRange,
		"audit-log-maxage": nonNegativeRange, "audit-log-maxbackup": nonNegativeRange, "audit-log-maxsize": nonNegativeRange,
		"secure-port": {"0", "65535"},
	}
)

var evictionSignals = []string{
	"memory.available", "allocatableMemory.available", "pid.available", "nodefs.available", "nodefs.inodesFree",
	"imagefs.available", "imagefs.inodesFree", "containerfs.available", "containerfs.inodesFree",
}

// quantityPattern matches the Kubernetes resource quantity grammar, without a minus sign.
var quantityPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\+?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$`)
})

func checkBounds(name, value string) error {
	if boundsByName[name] == nil {
		return nil
	}
	_, err := parseInt(value, boundsByName[name])
	return err
}

// checkKubeletValue checks a type-checked value at a dotted path of KubeletConfiguration.
func checkKubeletValue(path, value string) error {
	if choices := kubeletChoices[path]; choices != nil && !slices.Contains(choices, value) {
		return fmt.Errorf("the kubelet would reject %s; write one of %s", quoteRedacted(value), strings.Join(choices, ", "))
	}
	field, key, _ := strings.Cut(path, ".")
	switch field {
	case "kubeReserved", "systemReserved":
		if !slices.Contains([]string{"cpu", "memory", "ephemeral-storage", "pid"}, key) {
			return requireValid(false, key, "a reservable resource; write cpu, memory, ephemeral-storage or pid")
		}
		return checkQuantity(value)
	case "containerLogMaxSize":
		return checkQuantity(value)
	case "evictionHard", "evictionSoft", "evictionMinimumReclaim", "evictionSoftGracePeriod":
		if !slices.Contains(evictionSignals, key) {
			return requireValid(false, key, "an eviction signal; write one of "+strings.Join(evictionSignals, ", "))
		}
		if field == "evictionSoftGracePeriod" {
			return checkValueType("duration", value)
		}
		number, isPercentage := strings.CutSuffix(value, "%")
		if !isPercentage {
			return checkQuantity(value)
		}
		percentage, err := strconv.ParseFloat(number, 64)
		return requireValid(err == nil && percentage >= 0 && percentage <= 100, value, "a percentage; write 0% to 100%")
	}
	return checkBounds(path, value)
}

func checkQuantity(s string) error {
	return requireValid(quantityPattern().MatchString(s), s, "a resource quantity; use one such as 500m, 512Mi or 1G")
}

// checkKubeletConfig checks the fields that depend on each other. The kubelet's defaults are 80 and 85.
func (l *loader) checkKubeletConfig(config map[string]any, layers machineLayers) {
	getPercent := func(field string, defaultPercent int64) int64 {
		if n, ok := config[field].(int64); ok {
			return n
		}
		return defaultPercent
	}
	if l.isFull() || l.isRejected(layers, "kubelet.config") {
		return
	}
	if low, high := getPercent("imageGCLowThresholdPercent", 80), getPercent("imageGCHighThresholdPercent", 85); low >= high {
		l.errorf(l.findSourceField(layers, "kubelet.config"),
			"imageGCLowThresholdPercent is %d, and must be below imageGCHighThresholdPercent, %d; set both", low, high)
	}
	soft, _ := config["evictionSoft"].(map[string]any)
	grace, _ := config["evictionSoftGracePeriod"].(map[string]any)
	for _, signal := range evictionSignals {
		if soft[signal] != nil && grace[signal] == nil {
			l.errorf(l.findSourceField(layers, "kubelet.config.evictionSoft"), "%s needs a grace period; add it to evictionSoftGracePeriod", signal)
		}
	}
}
