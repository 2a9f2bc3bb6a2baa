package decide

import (
	"slices"
	"strconv"
	"time"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/policy"
)

// Obstacles says, for an operator, why Access finds that req could never have the named permissions. It returns one sentence
// for each kind of obstacle, which names the first permission that the obstacle affects.
func Obstacles(p *policy.Policy, req *Request, names []string, now time.Time) []string {
	e := newEvaluation(p, nil, req, now)
	defer e.release()
	var kinds []pdpv1.ReasonCode
	first, count := map[pdpv1.ReasonCode]string{}, map[pdpv1.ReasonCode]int{}
	for _, name := range names {
		e.reasons = nil
		e.findObstacles(name)
		for i, reason := range e.reasons {
			code := reason.GetCode()
			if count[code] == 0 {
				kinds, first[code] = append(kinds, code), reason.GetMessage()
			}
			if !slices.ContainsFunc(e.reasons[:i], func(r *pdpv1.Reason) bool { return r.GetCode() == code }) {
				count[code]++
			}
		}
	}
	var sentences []string
	for _, code := range kinds {
		if count[code] > 1 {
			first[code] += " This affects " + strconv.Itoa(count[code]) + " permissions."
		}
		sentences = append(sentences, first[code])
	}
	return sentences
}

func (e *evaluation) findObstacles(name string) {
	permission := e.policy.Permission(name)
	if permission == nil {
		e.deny(pdpv1.ReasonCode_REASON_CODE_UNKNOWN_PERMISSION, "", "The policy has no permission ", name, ".")
		return
	}
	e.vars.Unknown = true
	var buffer ruleBuffer
	switch {
	case len(permission.Allow.For(e.roles, buffer[:])) == 0:
		e.deny(pdpv1.ReasonCode_REASON_CODE_NO_GRANT, "", "The subject has no role that is allowed ", name, ".")
	case e.likelihoodOf(&permission.Allow) == never:
		e.deny(pdpv1.ReasonCode_REASON_CODE_CONDITION_FALSE, "", "No allow rule for ", name, " has a condition that the subject meets.")
	case e.likelihoodOf(&permission.Deny) == always:
		e.deny(pdpv1.ReasonCode_REASON_CODE_DENY_RULE, "", "A deny rule always holds for ", name, ".")
	}
	e.checkDelegation(permission)
}
