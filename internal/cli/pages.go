package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"
)

// page is a response of a List RPC.
type page interface {
	proto.Message
	GetNextPageToken() string
}

// pager is a listing command's --limit.
type pager struct{ limit int }

func (p *pager) addFlag(flags *pflag.FlagSet, things string) {
	flags.IntVar(&p.limit, "limit", 100, "at most `N` "+things)
}

// print merges pages, which may be short or empty before the last, into list until it has the limit. It then prints the
// list as JSON or with asTable, and says so if the limit cut it short. fetch also returns how many items its page holds.
func (p *pager) print(cmd *cobra.Command, json bool, list page, fetch func(size int32, token string) (page, int, error), asTable func(io.Writer) error) error {
	const pageSize = 50
	if p.limit < 1 {
		return errors.New("--limit must be at least 1")
	}
	for left := p.limit; left > 0; {
		next, items, err := fetch(int32(min(left, pageSize)), list.GetNextPageToken())
		if err != nil {
			return err
		}
		// Merging an empty token would keep the one before.
		message := list.ProtoReflect()
		message.Clear(message.Descriptor().Fields().ByName("next_page_token"))
		proto.Merge(list, next)
		left -= items
		if list.GetNextPageToken() == "" {
			break
		}
	}
	if list.GetNextPageToken() != "" {
		defer fmt.Fprintf(cmd.ErrOrStderr(), "The list stops at %d, and there may be more; raise --limit.\n", p.limit)
	}
	if json {
		return printJSON(cmd.OutOrStdout(), list)
	}
	return asTable(cmd.OutOrStdout())
}
