package quota

import (
	"context"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

const (
	// SmallBody is the largest request that is decoded without waiting its turn.
	SmallBody = 32 << 10
	// hugeBody is the largest request that is decoded without first collecting garbage.
	hugeBody = 1 << 20
	// heldRequests is how many of the largest requests one caller may have waiting or in hand.
	heldRequests = 16
)

// Room bounds the memory of large requests. A body of tiny objects decodes to dozens of times its size, and that must
// not be multiplied by the number of callers, so large requests take turns to be in decoded form.
type Room struct {
	held     *Quota
	decoding *semaphore.Weighted
}

// NewRoom returns a Room for requests of up to maxBytes.
func NewRoom(maxBytes int) *Room {
	return &Room{held: New(heldRequests * maxBytes), decoding: semaphore.NewWeighted(int64(maxBytes))}
}

// Each returns how many bytes of large requests one caller can hold.
func (r *Room) Each() int { return r.held.Each() }

// Place is one request's place in a Room. The zero value, which a small request has, holds nothing.
type Place struct {
	room *Room
	held Share
	size int64
	// hasTurn is 1 during the turn, which any of the request's goroutines may end.
	hasTurn int32
}

// Enter counts a request against the caller that these names identify, unless the caller holds too much already. The
// size must be within the Room's limit, and the Place must be left.
func (r *Room) Enter(size int, names ...string) (Place, bool) {
	if size <= SmallBody {
		return Place{}, true
	}
	held, ok := r.held.Take(size, names...)
	return Place{room: r, held: held, size: int64(size)}, ok
}

// AwaitTurn waits, first come first served, until the request may be decoded.
func (p *Place) AwaitTurn(ctx context.Context) error {
	if p.room == nil {
		return nil
	}
	if err := p.room.decoding.Acquire(ctx, p.size); err != nil {
		return err
	}
	atomic.StoreInt32(&p.hasTurn, 1)
	if p.size > hugeBody {
		// The collector paces itself by the heap that it last saw. After another huge request it would let the heap
		// grow to twice that one's size before it freed any.
		runtime.GC()
	}
	return nil
}

// EndTurn lets the next request be decoded. Doing so again does nothing.
func (p *Place) EndTurn() {
	if atomic.SwapInt32(&p.hasTurn, 0) == 1 {
		p.room.decoding.Release(p.size)
	}
}

// Leave gives back all that the request holds. Doing so again does nothing.
func (p *Place) Leave() {
	p.EndTurn()
	p.held.Release()
}

type placeKey struct{}

// WithPlace lets the code that a request is handed to end the request's turn.
func WithPlace(ctx context.Context, p *Place) context.Context {
	return context.WithValue(ctx, placeKey{}, p)
}

// EndTurn ends the turn of the request that ctx belongs to, if it has one. It is called before the request starts to wait.
func EndTurn(ctx context.Context) {
	if p, ok := ctx.Value(placeKey{}).(*Place); ok {
		p.EndTurn()
	}
}
