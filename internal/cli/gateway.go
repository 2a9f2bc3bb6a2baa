package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	pdp "github.com/agentpdp/agentpdp/clients/go"
	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/visible"
)

func newGateway() *cobra.Command {
	return newGroup("gateway", "Put agents behind the gateway, and see what it is doing",
		newGatewayAdd(), newGatewayStatus(), newGatewayReview(), newGatewayAccept(), newGatewayTasks(), newGatewayCancel())
}

func newGatewayStatus() *cobra.Command {
	server := &remote{}
	return onServer(server, "status", "List the upstreams, the tools that are withheld, and the callers who were shown none",
		func(cmd *cobra.Command, client *pdp.Client) error {
			res, err := ask(cmd.Context(), client.Gateway.ListUpstreams, &pdpv1.ListUpstreamsRequest{})
			if err != nil {
				return err
			}
			if server.json {
				return printJSON(cmd.OutOrStdout(), res)
			}
			return printStatus(cmd.OutOrStdout(), res)
		})
}

func printStatus(w io.Writer, status *pdpv1.ListUpstreamsResponse) error {
	if len(status.GetUpstreams()) == 0 {
		_, err := fmt.Fprintln(w, "The gateway has no upstreams; `pdp gateway add URL` prints the entries for one.")
		return err
	}
	t := newTable(w)
	t.row("UPSTREAM", "PROTOCOL", "SKILLS", "WITHHELD", "CHECKED", "PROBLEM")
	var notes []string
	for _, u := range status.GetUpstreams() {
		published := 0
		for _, skill := range u.GetSkills() {
			if skill.GetPublished() {
				published++
			}
		}
		t.row(u.GetName(), u.GetProtocol(), strconv.Itoa(published), strconv.Itoa(len(u.GetWithheld())),
			cmp.Or(timeText(u.GetCheckedAt()), "not yet"), cmp.Or(u.GetProblem(), "-"))
		if len(u.GetWithheld()) > 0 {
			notes = append(notes, "", "Withheld from "+u.GetName()+":")
		}
		for _, withheld := range u.GetWithheld() {
			notes = append(notes, "  "+withheld.GetId()+": "+withheld.GetReason())
		}
		if slices.ContainsFunc(u.GetWithheld(), func(w *pdpv1.WithheldSkill) bool { return w.GetPin() != "" }) {
			notes = append(notes, "To see what is new or changed, and how to accept it, run: pdp gateway review "+u.GetName())
		}
	}
	for _, empty := range status.GetEmptyListings() {
		notes = append(notes, "", fmt.Sprintf("No tools were shown to %s (tenant %s, agent %s) at %s:",
			empty.GetSubject(), cmp.Or(empty.GetTenant(), "-"), cmp.Or(empty.GetActor(), "-"), timeText(empty.GetListedAt())))
		for _, reason := range empty.GetReasons() {
			notes = append(notes, "  "+reason)
		}
	}
	if err := t.flush(); err != nil {
		return err
	}
	for _, note := range notes {
		if _, err := fmt.Fprintln(w, visible.Line(note)); err != nil {
			return err
		}
	}
	return nil
}

func newGatewayTasks() *cobra.Command {
	server, req := &remote{}, &pdpv1.ListTasksRequest{}
	var pages pager
	cmd := onServer(server, "tasks", "List tasks, the latest change first", func(cmd *cobra.Command, client *pdp.Client) error {
		list := &pdpv1.ListTasksResponse{}
		fetch := func(size int32, token string) (page, int, error) {
			req.PageSize, req.PageToken = size, token
			res, err := ask(cmd.Context(), client.Gateway.ListTasks, req)
			return res, len(res.GetTasks()), err
		}
		return pages.print(cmd, server.json, list, fetch, func(w io.Writer) error { return printTasks(w, list.GetTasks()) })
	})
	pages.addFlag(cmd.Flags(), "tasks")
	cmd.Flags().StringVar(&req.State, "state", "", "only those in this `STATE`, such as working or auth_required")
	return cmd
}

func printTasks(w io.Writer, tasks []*pdpv1.GatewayTask) error {
	if len(tasks) == 0 {
		_, err := fmt.Fprintln(w, "No tasks.")
		return err
	}
	t := newTable(w)
	t.row("ID", "STATE", "UPDATED", "SKILL", "TENANT", "SUBJECT", "ACTOR")
	for _, task := range tasks {
		t.row(task.GetId(), task.GetState(), timeText(task.GetUpdatedAt()), task.GetSkill(),
			cmp.Or(task.GetTenant(), "-"), task.GetSubject(), cmp.Or(task.GetActor(), "-"))
	}
	return t.flush()
}

func newGatewayCancel() *cobra.Command {
	server := &remote{}
	cmd := &cobra.Command{
		Use:   "cancel TASK",
		Short: "End a task, and ask its upstream to stop",
		Args:  arguments(1, 1),
		RunE: server.run(func(cmd *cobra.Command, client *pdp.Client, args []string) error {
			res, err := ask(cmd.Context(), client.Gateway.CancelTask, &pdpv1.CancelTaskRequest{Id: args[0]})
			if err != nil {
				return err
			}
			if server.json {
				return printJSON(cmd.OutOrStdout(), res)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), visible.Line("Cancelled "+res.GetTask().GetId()+" ("+res.GetTask().GetSkill()+")."))
			return err
		}),
	}
	server.addFlags(cmd.Flags())
	return cmd
}
