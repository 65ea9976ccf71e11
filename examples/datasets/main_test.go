package main

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var sample = catalog{fstest.MapFS{
	"a.CSV":         {Data: []byte("x\n1\n")},
	"big.csv":       {Data: make([]byte, maxDatasetBytes+1)},
	"latin1.csv":    {Data: []byte("caf\xe9")},
	"notes.txt":     {},
	"old.csv/b.csv": {},
}}

func TestListGivesOnlyCSVFiles(t *testing.T) {
	_, got, err := sample.list(t.Context(), nil, struct{}{})
	want := []dataset{{"a.CSV", 4}, {"big.csv", maxDatasetBytes + 1}, {"latin1.csv", 4}}
	if err != nil || !slices.Equal(got.Datasets, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestRead(t *testing.T) {
	if _, got, err := sample.read(t.Context(), nil, readInput{"a.CSV"}); err != nil || got.CSV != "x\n1\n" {
		t.Errorf("got %q, %v", got, err)
	}
	for name, want := range map[string]string{
		"notes.txt":     "list_datasets gives the names",
		"old.csv/b.csv": "list_datasets gives the names",
		"big.csv":       "limit of 8 MiB",
		"latin1.csv":    "save it as UTF-8",
	} {
		if _, _, err := sample.read(t.Context(), nil, readInput{name}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}
