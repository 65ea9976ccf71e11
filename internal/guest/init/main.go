// Command init is PID 1 of every sandbox. Set-up builds it from source that is
// embedded in cubby; it is of no use on a host.
package main

import (
	"log"

	"github.com/cubby/cubby/internal/guest"
)

func main() {
	log.SetPrefix("guest: ")
	log.Fatal(guest.Run())
}
