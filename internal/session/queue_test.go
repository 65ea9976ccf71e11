package session

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/cubby/cubby/api"
)

func TestQueueIsInOrderAndBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q queue
		first, _ := q.await(t.Context())
		leaving, leave := context.WithCancel(t.Context())
		var got, want []int
		for n := range maxQueued {
			ctx := leaving
			if n%2 == 1 {
				ctx, want = t.Context(), append(want, n)
			}
			go func() {
				if done, err := q.await(ctx); err == nil {
					got = append(got, n)
					done()
				}
			}()
			synctest.Wait()
		}
		if _, err := q.await(t.Context()); api.CodeOf(err) != api.Overloaded {
			t.Errorf("one more than the limit gave %v", err)
		}
		leave()
		synctest.Wait()
		if len(got) > 0 {
			t.Errorf("%v ran out of turn", got)
		}
		first()
		synctest.Wait()
		if !slices.Equal(got, want) {
			t.Errorf("the order was %v, want %v", got, want)
		}
	})
}
