# cubby run --config examples/cubby.yaml -c 'import os; os.listdir("/mnt/servers/datasets")'
#
# Paths are relative to this file, and a local server starts in its directory.
mcpServers:
  datasets:
    command: go
    args: [run, ./datasets, -dir, datasets/data]
    # A server sees little of Cubby's environment, so Go's settings are passed on.
    env:
      CGO_ENABLED: ${CGO_ENABLED:-}
      GOCACHE: ${GOCACHE:-}
      GOFLAGS: ${GOFLAGS:-}
      GOMODCACHE: ${GOMODCACHE:-}
      GOPATH: ${GOPATH:-}
      GOPROXY: ${GOPROXY:-}

# Adds servers.datasets.load beside the generated tools.
modules: ./servers
