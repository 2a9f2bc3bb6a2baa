package server

import (
	"bytes"
	"context"
	"io"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectproto"
	"google.golang.org/protobuf/proto"

	"github.com/agentpdp/agentpdp/internal/server/wire"
)

// The codecs decode a *call strictly. Health and reflection have no call, and get the library's lenient decoding.

// marshaler is a message with vtprotobuf's encoder. With proto.Marshal in its place, a decision in a batch takes about
// 5% more instructions.
type marshaler interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
}

type protoCodec struct{}

func (protoCodec) Name() string { return connect.CodecNameProto }

func (protoCodec) UnmarshalRead(ctx context.Context, src io.Reader, msg any) error {
	if c, ok := msg.(*call); ok {
		return c.decodeFrom(src, (*wire.Shape).DecodeProto)
	}
	return connectproto.NewBinaryCodec().UnmarshalRead(ctx, src, msg)
}

func (protoCodec) MarshalWrite(ctx context.Context, dst io.Writer, msg any) error {
	generated, fast := msg.(marshaler)
	buffer, buffered := dst.(interface {
		Grow(int)
		AvailableBuffer() []byte
	})
	if !fast || !buffered {
		return connectproto.NewBinaryCodec().MarshalWrite(ctx, dst, msg)
	}
	size := generated.SizeVT()
	buffer.Grow(size)
	data := buffer.AvailableBuffer()[:size]
	if _, err := generated.MarshalToSizedBufferVT(data); err != nil {
		return err
	}
	_, err := dst.Write(data)
	return err
}

type jsonCodec struct{}

func (jsonCodec) Name() string { return connect.CodecNameJSON }

func (jsonCodec) UnmarshalRead(ctx context.Context, src io.Reader, msg any) error {
	if c, ok := msg.(*call); ok {
		return c.decodeFrom(src, (*wire.Shape).DecodeJSON)
	}
	return connectproto.NewJSONCodec().UnmarshalRead(ctx, src, msg)
}

func (jsonCodec) MarshalWrite(ctx context.Context, dst io.Writer, msg any) error {
	var standard connectproto.JSONCodec
	return standard.MarshalWrite(ctx, dst, msg)
}

// decodeFrom decodes all of src, with no copy when the transport has buffered it.
func (c *call) decodeFrom(src io.Reader, format func(*wire.Shape, []byte, proto.Message) error) error {
	if buffer, ok := src.(*bytes.Buffer); ok {
		return c.decode(buffer.Next(buffer.Len()), format)
	}
	data, err := io.ReadAll(src)
	if err != nil {
		return err
	}
	return c.decode(data, format)
}
