package main

import (
	"os"
	"sync"
)

// spool prints in order, in the background. A reader that pauses, as a pager
// does, then holds up neither the server's stream nor the saving of files.
// What the server sends is bounded, so the spool is.
type spool struct {
	onFailure func()
	printer   sync.WaitGroup
	failure   error // the printer's, until close

	mu      sync.Mutex
	pending []spooled
	busy    bool
}

type spooled struct {
	to   *os.File
	text string
}

func (s *spool) print(to *os.File, text string) {
	if text == "" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = append(s.pending, spooled{to, text})
	if !s.busy {
		s.busy = true
		s.printer.Go(s.drain)
	}
}

func (s *spool) drain() {
	for {
		s.mu.Lock()
		batch := s.pending
		s.pending, s.busy = nil, len(batch) > 0
		s.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		for _, piece := range batch {
			if _, err := piece.to.WriteString(piece.text); err != nil {
				s.failure = err
				s.onFailure()
			}
		}
	}
}

// close waits until everything has been printed.
func (s *spool) close() error {
	s.printer.Wait()
	return s.failure
}
