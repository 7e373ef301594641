version: "2"
run:
  build-tags: [bench, e2e, lab]
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nilerr, revive, unconvert, unparam, usestdlibvars]
  settings:
    # The import rules of docs/architecture.md. A test may connect the two binaries' code, so the first three exempt tests.
    depguard:
      rules:
        node-code:
          list-mode: lax
          files: ["**/internal/node/**", "**/cmd/kubekiln-node/**", "!$test"]
          deny: &workstation
            - {pkg: github.com/kubekiln/kubekiln/internal/build/, desc: it runs only on the workstation}
            - {pkg: github.com/kubekiln/kubekiln/internal/export/, desc: it runs only on the workstation}
            - {pkg: github.com/kubekiln/kubekiln/internal/provision/, desc: it runs only on the workstation}
            - {pkg: github.com/kubekiln/kubekiln/internal/admin/, desc: it runs only on the workstation}
        shared-code:
          list-mode: lax
          files: ["**/internal/nodeapi/**", "**/internal/client/**", "**/internal/lib/**", "!$test"]
          deny: *workstation
        node-importers:
          list-mode: lax
          files: ["$all", "!**/internal/node/**", "!**/cmd/kubekiln-node/**", "!**/internal/test/**", "!$test"]
          deny:
            - {pkg: github.com/kubekiln/kubekiln/internal/node/, desc: only kubekiln-node imports it; put shared types in internal/nodeapi}
        test-importers:
          list-mode: lax
          files: ["$all", "!**/internal/test/**", "!$test"]
          deny:
            - {pkg: github.com/kubekiln/kubekiln/internal/test/, desc: only tests import it}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
