version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, misspell, nilerr, rowserrcheck, unconvert, unparam]
  exclusions:
    rules:
      - path: _test\.go
        linters: [bodyclose, unparam]
formatters:
  enable: [gofmt]
