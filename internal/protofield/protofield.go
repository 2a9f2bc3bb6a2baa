// Package protofield steps over encoded protobuf, for those who read a message without decoding it.
package protofield

import "google.golang.org/protobuf/encoding/protowire"

// Cut splits the first field off a message. content is the value as it is encoded, without any length before it. number
// is zero if the message is empty or malformed.
func Cut(encoded []byte) (number protowire.Number, kind protowire.Type, content, rest []byte) {
	// Nearly every field has one byte of tag, and one of length or value. Without this shortcut, a decision in a batch
	// takes about 10% more instructions.
	if len(encoded) > 1 && encoded[0] > 7 && encoded[0]|encoded[1] < 0x80 {
		number, kind = protowire.Number(encoded[0]>>3), protowire.Type(encoded[0]&7)
		switch end := int(encoded[1]) + 2; {
		case kind == protowire.BytesType && end <= len(encoded):
			return number, kind, encoded[2:end], encoded[end:]
		case kind == protowire.VarintType:
			return number, kind, encoded[1:2], encoded[2:]
		case kind == protowire.Fixed64Type && len(encoded) > 8:
			return number, kind, encoded[1:9], encoded[9:]
		}
	}
	return cutAny(encoded)
}

func cutAny(encoded []byte) (number protowire.Number, kind protowire.Type, content, rest []byte) {
	number, kind, size := protowire.ConsumeTag(encoded)
	if size < 0 {
		return 0, 0, nil, nil
	}
	if rest = encoded[size:]; kind == protowire.BytesType {
		content, size = protowire.ConsumeBytes(rest)
	} else if size = protowire.ConsumeFieldValue(number, kind, rest); size >= 0 {
		content = rest[:size]
	}
	if size < 0 {
		return 0, 0, nil, nil
	}
	return number, kind, content, rest[size:]
}

// Varint returns the value of a varint field's content, and zero for none.
func Varint(content []byte) uint64 {
	value, _ := protowire.ConsumeVarint(content)
	return value
}
