// Package jsonlimit refuses JSON that is valid and would still overwhelm a parser or a validator.
package jsonlimit

import (
	"bytes"
	"errors"
)

const (
	maxDepth          = 128
	maxNumberBytes    = 1000
	maxExponentDigits = 3
)

// The errors read on from the name of the value.
var (
	errTooDeep = errors.New("is nested more than 128 deep; flatten it")
	errNumber  = errors.New("has a number with more than 1000 digits, or an exponent over 999; write it as a string")
)

// Check looks at nesting and numbers alone. It does not check syntax.
func Check(text []byte) error {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case c == '[' || c == '{':
			if depth++; depth > maxDepth {
				return errTooDeep
			}
		case c == ']' || c == '}':
			depth--
		case c >= '0' && c <= '9':
			rest := bytes.TrimLeft(text[i:], "0123456789.eE+-")
			number := text[i : len(text)-len(rest)]
			e := bytes.IndexAny(number, "eE")
			if len(number) > maxNumberBytes || e >= 0 && len(bytes.TrimLeft(number[e+1:], "+-0")) > maxExponentDigits {
				return errNumber
			}
			i += len(number) - 1
		}
	}
	return nil
}
