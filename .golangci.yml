version: "2"
linters:
  default: standard
  enable: [copyloopvar, misspell, rowserrcheck, unconvert, unparam]
  exclusions:
    rules:
      - path: _test\.go
        linters: [unparam]
formatters:
  enable: [gofmt]
