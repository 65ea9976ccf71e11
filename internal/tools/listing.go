package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cubby/cubby/internal/wrappers"
)

// A tool list is cut, with a warning, at any of these.
const (
	maxTools     = 20_000
	maxPages     = 2_000
	maxListBytes = 64 << 20
)

const maxToolNameBytes = 256

type toolPage struct {
	Tools      []json.RawMessage `json:"tools"`
	NextCursor string            `json:"nextCursor"`
}

// listTools fills in l's tools from the raw pages, since the SDK's decoding
// loses the order of properties and gives up a whole page for one bad entry.
func (s *server) listTools(ctx context.Context, l *link) error {
	seen := map[string]bool{}
	size, unusable := 0, 0
	defer func() {
		if unusable > 0 {
			s.log.Warn("MCP server listed tools without a usable name; they are left out", "count", unusable, "max_name_bytes", maxToolNameBytes)
		}
	}()
	for cursor := ""; ; {
		seen[cursor] = true
		page, pageBytes, err := fetchPage(ctx, l.session, cursor)
		if err != nil {
			return err
		}
		size += pageBytes
		dropped := false
		for _, entry := range page.Tools {
			switch tool, ok := decodeTool(entry); {
			case !ok:
				unusable++
			case l.hasTool[tool.Name]:
			case len(l.tools) == maxTools:
				dropped = true
			default:
				l.hasTool[tool.Name] = true
				l.tools = append(l.tools, tool)
			}
		}
		switch cursor = page.NextCursor; {
		case cursor == "" && !dropped:
			return nil
		case seen[cursor] && !dropped:
			s.log.Warn("MCP server repeated a cursor, so its tool list may be incomplete", "tools", len(l.tools))
			return nil
		case dropped || len(seen) >= maxPages || size >= maxListBytes:
			s.log.Warn("MCP server's tool list is too long, and was cut", "tools", len(l.tools),
				"max_tools", maxTools, "max_pages", maxPages, "max_bytes", maxListBytes)
			return nil
		}
	}
}

func fetchPage(ctx context.Context, session *mcp.ClientSession, cursor string) (page toolPage, size int, err error) {
	ctx, ex := withExchange(ctx)
	ex.shareResult = true
	_, err = session.ListTools(ctx, &mcp.ListToolsParams{Cursor: cursor})
	switch got := ex.outcome(); {
	case got.result != nil:
		if err := json.Unmarshal(got.result, &page); err != nil {
			return page, 0, fmt.Errorf("its tool list is malformed: %w", err)
		}
		return page, len(got.result), nil
	case got.rpcError != nil && got.rpcError.Code == jsonrpc.CodeMethodNotFound: // it offers no tools
		return page, 0, nil
	case got.unreadable != nil:
		err = got.unreadable
	}
	return page, 0, fmt.Errorf("listing its tools: %w", err)
}

func decodeTool(entry json.RawMessage) (wrappers.Tool, bool) {
	var tool struct {
		Name, Title, Description  string
		InputSchema, OutputSchema json.RawMessage
	}
	_ = json.Unmarshal(entry, &tool) // a field of the wrong type stays empty, and the rest is read
	return wrappers.Tool{
		Name:         tool.Name,
		Description:  cmp.Or(tool.Description, tool.Title),
		InputSchema:  tool.InputSchema,
		OutputSchema: tool.OutputSchema,
	}, tool.Name != "" && len(tool.Name) <= maxToolNameBytes
}
