package jsonlimit

import (
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	for text, want := range map[string]error{
		strings.Repeat("[", 128) + "1":          nil,
		strings.Repeat(`{"a":`, 129):            errTooDeep,
		strings.Repeat("[],", 500):              nil,
		`"\"` + strings.Repeat("[9", 999) + `"`: nil,
		`["\\", 1e1000]`:                        errNumber,
		"[-1.5E-0308, true, 1e+999]":            nil,
		strings.Repeat("9", 1001):               errNumber,
	} {
		if got := Check([]byte(text)); got != want {
			t.Errorf("%.40s gave %v, want %v", text, got, want)
		}
	}
}
