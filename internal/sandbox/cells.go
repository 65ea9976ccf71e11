package sandbox

import (
	"bufio"
	"context"
	"fmt"

	"github.com/cubby/cubby/internal/wire"
)

// cellStream carries every cell of a sandbox, since opening a stream would cost each a round trip.
type cellStream struct {
	operation
	reader *bufio.Reader
}

// SendCell starts a cell. Follow must come next.
func (s *Sandbox) SendCell(cell wire.Cell) error {
	if s.cells == nil {
		op, err := s.begin(context.Background(), wire.Request{Op: wire.OpCells})
		if err != nil {
			return err
		}
		s.cells = &cellStream{op, bufio.NewReader(op)}
	}
	return wire.WriteJSON(s.cells, wire.KindRequest, cell)
}

// StopCell asks the guest to end the cell that was sent last. It may be called while Follow runs.
func (s *Sandbox) StopCell() {
	_ = wire.WriteFrame(s.cells, wire.KindStop, nil) // a broken channel shows in Follow
}

// Follow passes each frame of a cell to observe, and returns its outcome. It
// has no deadline but Disconnect. After an error the sandbox is of no more use.
func (s *Sandbox) Follow(id string, observe func(wire.Kind, []byte)) (outcome wire.Outcome, err error) {
	for {
		kind, payload, err := wire.ReadFrame(s.cells.reader, wire.MaxFrameBytes)
		if err != nil {
			return outcome, err
		}
		if kind != wire.KindReply {
			observe(kind, payload)
			continue
		}
		if err = wire.Decode(payload, &outcome); err == nil && outcome.ID != id {
			err = fmt.Errorf("%w: the outcome of another cell", wire.ErrProtocol)
		}
		return outcome, err
	}
}

// rehearse takes the page faults that follow a restore.
func (s *Sandbox) rehearse(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, s.Disconnect)()
	cell := wire.Cell{ID: "rehearsal", Rehearsal: true}
	if err := s.SendCell(cell); err != nil {
		return err
	}
	outcome, err := s.Follow(cell.ID, func(wire.Kind, []byte) {})
	if err == nil && outcome.Death != "" {
		err = fmt.Errorf("warming a sandbox up: %s", outcome.Death)
	}
	return err
}
