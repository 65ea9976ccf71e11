#!/bin/sh
# An analysis in four turns. The data set comes from an MCP server and stays in
# the sandbox; only the short results come back. Usage: demo.sh [DIR_FOR_THE_CHART]
set -eu
examples=$(dirname "$0")
cubby=${CUBBY:-cubby}
out=${1:-out}
session=demo-$$

turn() {
	printf '\n%s\n' "$1" | sed 's/^./>>> &/'
	"$cubby" run --config "$examples/cubby.yaml" --session "$session" --out "$out" -c "$1"
}

# Compiled ahead, or the first turn would not wait for the server to start.
go build -C "$examples" -o /dev/null ./datasets
trap '"$cubby" sessions delete "$session"' EXIT

turn 'import os
{server: sorted(os.listdir(f"/mnt/servers/{server}")) for server in os.listdir("/mnt/servers") if "." not in server}'

turn 'from servers.datasets.load import load_dataset
df = load_dataset("sales.csv")
df.describe()'

turn 'df[df["revenue"] > 1000].head()'

turn 'df.groupby("region")["revenue"].sum().plot.bar(title="Revenue by region", rot=0)'
