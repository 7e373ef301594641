// Package imageref parses and rewrites container image references.
package imageref

import "strings"

// HasRegistry reports whether the first path element of image is a registry host, by the container runtimes' rule.
func HasRegistry(image string) bool {
	first, _, nested := strings.Cut(image, "/")
	return nested && (first == "localhost" || strings.ContainsAny(first, ".:"))
}

// RewriteRepository returns image with its registry replaced by repository. If repository is empty, it returns
// image unchanged.
func RewriteRepository(repository, image string) string {
	if repository == "" {
		return image
	}
	if HasRegistry(image) {
		_, image, _ = strings.Cut(image, "/")
	}
	return repository + "/" + image
}
