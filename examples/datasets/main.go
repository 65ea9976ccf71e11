// Datasets is a small MCP server that serves the CSV files of one directory.
//
//	go run ./examples/datasets -dir examples/datasets/data
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxDatasetBytes keeps a data set small enough to travel in one reply.
const maxDatasetBytes = 8 << 20

func main() {
	dir := flag.String("dir", ".", "the `directory` that holds the CSV files")
	flag.Parse()
	// Through a root, neither ".." nor a link leads out of the directory.
	root, err := os.OpenRoot(*dir)
	if err != nil {
		log.Fatalf("%v; give -dir a directory of CSV files", err)
	}
	if err := newServer(root.FS()).Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}

// newServer's schemas come from the types below, and Cubby's Python from the schemas.
func newServer(files fs.FS) *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "datasets", Version: "1.0.0"}, nil)
	c, readOnly := catalog{files}, &mcp.ToolAnnotations{ReadOnlyHint: true}
	mcp.AddTool(s, &mcp.Tool{Name: "list_datasets", Description: "List the data sets.", Annotations: readOnly}, c.list)
	mcp.AddTool(s, &mcp.Tool{Name: "read_dataset", Description: "Read a whole data set as CSV text.", Annotations: readOnly}, c.read)
	return s
}

type catalog struct{ files fs.FS }

type dataset struct {
	Name      string `json:"name"`
	SizeBytes int64  `json:"size_bytes"`
}

// A listing has the sole property "result", so Python code gets the list itself.
type listing struct {
	Datasets []dataset `json:"result"`
}

func (c catalog) list(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, listing, error) {
	datasets, err := c.scan()
	return nil, listing{datasets}, err
}

type readInput struct {
	Name string `json:"name" jsonschema:"A name from list_datasets, such as sales.csv."`
}

type content struct {
	CSV string `json:"csv"`
}

// read's errors reach the code as exceptions, so each says what to do next.
func (c catalog) read(_ context.Context, _ *mcp.CallToolRequest, in readInput) (*mcp.CallToolResult, content, error) {
	datasets, err := c.scan()
	if err != nil {
		return nil, content{}, err
	}
	switch i := slices.IndexFunc(datasets, func(d dataset) bool { return d.Name == in.Name }); {
	case i < 0:
		return nil, content{}, fmt.Errorf("there is no data set %q; list_datasets gives the names", in.Name)
	case datasets[i].SizeBytes > maxDatasetBytes:
		return nil, content{}, fmt.Errorf("%s is larger than the limit of %d MiB; split it", in.Name, maxDatasetBytes>>20)
	}
	data, err := fs.ReadFile(c.files, in.Name)
	if err == nil && !utf8.Valid(data) {
		err = errors.New(in.Name + " is not UTF-8 text; save it as UTF-8")
	}
	return nil, content{string(data)}, err
}

func (c catalog) scan() ([]dataset, error) {
	entries, err := fs.ReadDir(c.files, ".")
	datasets := []dataset{}
	for _, entry := range entries {
		info, err := fs.Stat(c.files, entry.Name())
		if err == nil && info.Mode().IsRegular() && strings.HasSuffix(strings.ToLower(entry.Name()), ".csv") {
			datasets = append(datasets, dataset{entry.Name(), info.Size()})
		}
	}
	return datasets, err
}
