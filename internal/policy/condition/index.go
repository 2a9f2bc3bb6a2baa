package condition

import (
	"math"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

const indexCall = internalPrefix + "index"

// indexedList is a list of texts and numbers that is searched in constant time.
type indexedList struct {
	traits.Lister
	members map[ref.Val]bool
}

// indexed returns a list with an index, or the value as it is if it holds anything but texts and numbers.
func indexed(value ref.Val) ref.Val {
	list, ok := value.(traits.Lister)
	if !ok {
		return value
	}
	members := make(map[ref.Val]bool, length(list))
	for items := list.Iterator(); items.HasNext() == types.True; {
		key := indexKey(items.Next())
		if key == nil {
			return value
		}
		members[key] = true
	}
	return &indexedList{list, members}
}

// indexKey is the same for values that are equal, such as 1 and 1.0. It is nil for a value that is not indexed.
func indexKey(value ref.Val) ref.Val {
	if text, ok := value.(types.String); ok {
		return text
	}
	if number, ok := asFloat(value); ok && math.Abs(number) < 1<<53 {
		return types.Double(number)
	}
	return nil
}

func (l *indexedList) Contains(value ref.Val) ref.Val {
	if key := indexKey(value); key != nil {
		return types.Bool(l.members[key])
	}
	return l.Lister.Contains(value)
}

// isIndexed reports whether looking for value in list takes constant time.
func isIndexed(list, value ref.Val) bool {
	_, ok := list.(*indexedList)
	return ok && indexKey(value) != nil
}
