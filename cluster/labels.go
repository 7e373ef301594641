package cluster

import (
	"errors"
	"slices"
	"strings"
)

// RemoveAfterLabel sets, as a duration or never, how long a Node may be unreachable before it is deleted.
const RemoveAfterLabel = "kubekiln.io/remove-after"

// kubeletLabels are the labels in Kubernetes's own domains that a kubelet may set on itself.
var kubeletLabels = []string{
	"kubernetes.io/hostname", "kubernetes.io/os", "kubernetes.io/arch",
	"topology.kubernetes.io/zone", "topology.kubernetes.io/region",
	"failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region",
	"beta.kubernetes.io/instance-type", "beta.kubernetes.io/os", "beta.kubernetes.io/arch",
}

func isLabelSegment(s string) bool {
	return s != "" && len(s) <= 63 && containsOnly(s, alnum+"-_.") && strings.Trim(s, "-_.") == s
}

// checkQualifiedName checks the key of a label or taint.
func checkQualifiedName(key string) error {
	name, valid := key, true
	if domain, rest, ok := strings.Cut(key, "/"); ok {
		canonical, err := checkDomain(domain)
		name, valid = rest, err == nil && canonical == domain
	}
	return requireValid(valid && isLabelSegment(name), key,
		"a valid key; use at most 63 letters, digits and inner -_., after an optional prefix such as example.com/")
}

func checkLabelKey(key string) error {
	if err := checkQualifiedName(key); err != nil {
		return err
	}
	domain, name, prefixed := strings.Cut(key, "/")
	isSubdomainOf := func(parent string) bool { return prefixed && strings.HasSuffix("."+domain, "."+parent) }
	switch {
	case key == RemoveAfterLabel:
	case isSubdomainOf("kubekiln.io"):
		return errors.New("labels under kubekiln.io are reserved; use a custom prefix")
	case domain == "node-role.kubernetes.io" && prefixed:
		if !IsWorkerRole(name) || name == "master" {
			return errors.New("this label follows from a node's role; set role instead")
		}
	case isSubdomainOf("node.kubernetes.io"), isSubdomainOf("kubelet.kubernetes.io"), slices.Contains(kubeletLabels, key):
	case isSubdomainOf("kubernetes.io"), isSubdomainOf("k8s.io"):
		return errors.New("a kubelet may not set this label on itself and would not start; " +
			"use a custom prefix, node.kubernetes.io/ or node-role.kubernetes.io/")
	}
	return nil
}
