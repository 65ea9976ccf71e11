package session

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/cubby/cubby/api"
	"github.com/cubby/cubby/internal/jsonlimit"
)

const (
	maxSchemaBytes   = 64 << 10
	maxOutputBytes   = 8 << 20
	maxMismatchBytes = 2 << 10
	schemaURL        = "cubby:output_schema"
)

// contract is a request's output_schema.
type contract struct{ schema *jsonschema.Schema }

// noLoader keeps a $ref from reading the server's files, as the library's default would.
type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("only references within the schema are followed")
}

func compileContract(text json.RawMessage) (*contract, error) {
	if len(text) > maxSchemaBytes {
		return nil, api.Errorf(api.TooLarge, "output_schema: it is over the limit of 64 KiB; describe less of the value")
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(noLoader{})
	var c contract
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err == nil {
		err = compiler.AddResource(schemaURL, document)
	}
	if err == nil {
		c.schema, err = compiler.Compile(schemaURL)
	}
	if err != nil {
		return nil, invalid("output_schema: it is not a JSON Schema that can be used; send {} to take anything. %s", shorten(err.Error(), maxMismatchBytes))
	}
	return &c, nil
}

// check says what is wrong with an output, if anything is.
func (c *contract) check(output json.RawMessage) error {
	if len(output) > maxOutputBytes {
		return errors.New("the last expression is more than 8 MiB as JSON; write it to a file, or return less")
	}
	if err := jsonlimit.Check(output); err != nil {
		return fmt.Errorf("the last expression %w", err)
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(output))
	if err != nil {
		return err
	}
	if err := c.schema.Validate(value); err != nil {
		// The first line only names the schema.
		_, details, _ := strings.Cut(err.Error(), "\n")
		return errors.New("the last expression does not match output_schema:\n" + shorten(details, maxMismatchBytes))
	}
	return nil
}
