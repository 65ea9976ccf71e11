// Demo runs the tests' MCP server, on stdio or over streamable HTTP.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cubby/cubby/internal/testmcp"
)

func main() {
	address := flag.String("http", "", "serve streamable HTTP at this `address` and print the URL, in place of stdio")
	token := flag.String("token", "", "the bearer `token` that HTTP requests must carry")
	flag.Parse()
	if err := serve(*address, *token); err != nil {
		log.Fatal(err)
	}
}

func serve(address, token string) error {
	server := testmcp.NewServer()
	if address == "" {
		return server.Run(context.Background(), &mcp.StdioTransport{})
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Printf("http://%s/mcp\n", listener.Addr())
	web := &http.Server{Handler: testmcp.Handler(server, token, nil), ReadHeaderTimeout: 10 * time.Second}
	return web.Serve(listener)
}
