package replay

import (
	"slices"

	"google.golang.org/protobuf/types/known/structpb"

	pdpv1 "github.com/agentpdp/agentpdp/gen/pdp/v1"
	"github.com/agentpdp/agentpdp/internal/audit"
	"github.com/agentpdp/agentpdp/internal/decide"
	"github.com/agentpdp/agentpdp/internal/jsonvalue"
	"github.com/agentpdp/agentpdp/internal/policy"
	"github.com/agentpdp/agentpdp/internal/policy/condition"
	"github.com/agentpdp/agentpdp/internal/policy/schema"
)

// witness puts one record to the engine. Where a finding rests on something that the record lacks, and the recorded
// answer does not show it either, it guesses: all in the request's favour, or all against. As rules only ever give or only
// ever take away, the truth lies between the two results.
type witness struct {
	*plan
	record *pdpv1.AuditRecord
	step   int
	// opened says that the decision opened the approval that it names.
	opened bool

	request  decide.Request
	recorded [objects]*structpb.Struct
	// absent says why an object cannot be used, if it cannot.
	absent [objects]Why

	hopeful bool
	doubts  []doubt
	// looked are the names of the fields that the expression in hand has asked for.
	looked []string
}

// doubt is a guess that was made. Its rule is nil outside conditions.
type doubt struct {
	gap
	rule *policy.Rule
}

func (w *witness) take(r *pdpv1.AuditRecord, step int, opened bool) {
	w.record, w.step, w.opened = r, step, opened
	w.recorded = [objects]*structpb.Struct{r.GetData(), r.GetArguments(), r.GetContext(), r.GetAttributes()}
	for i, name := range [objects]string{"data", "arguments", "context", "attributes"} {
		switch w.absent[i] = ""; {
		case slices.Contains(r.GetTooLarge(), name):
			w.absent[i] = TooLarge
		case slices.Contains(r.GetRedacted(), name):
			// A marker can stand for any key or value, so no rule or schema is put to any of the object.
			w.absent[i], w.recorded[i] = Redacted, nil
		}
	}
	jsonvalue.Unlabel(w.recorded[inArguments])
	if r.GetSubject() != nil {
		r.Subject.Attributes = w.recorded[inAttributes]
	}
	w.request = decide.Request{
		Subject: r.GetSubject(), Actor: r.GetActor(), Delegation: r.GetDelegation(), Permission: r.GetPermission(),
		Data: w.recorded[inData], Arguments: w.recorded[inArguments], Context: w.recorded[inContext],
	}
}

func (w *witness) suppose(pl *plan, hopeful bool) decide.Result {
	w.plan, w.hopeful, w.doubts, w.looked = pl, hopeful, w.doubts[:0], w.looked[:0]
	req := w.request
	if w.absent[inData] != "" && pl.sameID {
		req.Data = &structpb.Struct{Fields: map[string]*structpb.Value{pl.was.Resource.IDField: structpb.NewStringValue(w.record.GetInstance())}}
	}
	return decide.Suppose(pl.policy, &req, w.record.GetTime().AsTime(), w)
}

// guess notes a doubt, and reports whether to settle it in the request's favour.
func (w *witness) guess(g gap, rule *policy.Rule) bool {
	w.doubts = append(w.doubts, doubt{g, rule})
	return w.hopeful
}

// Look implements condition.Watcher.
func (w *witness) Look(name string) {
	if !slices.Contains(w.looked, name) {
		if w.looked = append(w.looked, name); len(w.looked) > 32 {
			w.looked = append(w.looked[:0], condition.AnyKey)
		}
	}
}

// StandsIn implements condition.Watcher.
func (*witness) StandsIn(v *structpb.Value) bool {
	return v.GetStringValue() == audit.Present || isMask(v)
}

// addedBy returns the attributes that a policy gives a subject.
func addedBy(p *policy.Policy, s *pdpv1.Subject) *structpb.Struct {
	if known := p.Subject(s.GetId(), s.GetTenant()); known != nil {
		return known.Attributes
	}
	return nil
}

// lacked returns what the expression in hand asked for and the record lacks.
func (w *witness) lacked(read *needs) gap {
	looked := w.looked
	if w.looked = looked[:0]; len(looked) == 0 {
		return gap{}
	}
	for object, n := range read {
		if n == nil {
			continue
		}
		fields := n.below
		if n.whole {
			fields = []need{{name: condition.AnyKey, path: n.path, whole: true}}
		}
		for i := range fields {
			f := &fields[i]
			if f.name != condition.AnyKey && !slices.Contains(looked, f.name) && !slices.Contains(looked, condition.AnyKey) ||
				object == inAttributes && addedBy(w.policy, w.request.Subject).GetFields()[f.name] != nil {
				continue
			}
			if g := w.lacks(object, f); g.found() {
				return g
			}
		}
	}
	return gap{}
}

func (w *witness) lacks(object int, field *need) gap {
	if w.absent[object] != "" {
		return gap{paths[object], w.absent[object]}
	}
	return field.asField(w.keeps[object], w.recorded[object])
}

// lacksData is lacks for the whole of one field of the instance.
func (w *witness) lacksData(name string) gap {
	g := w.lacks(inData, &need{name: name, whole: true})
	if g.found() && g.field == "" {
		g.field = schema.Join(condition.Data, name)
	}
	return g
}

// Holds implements decide.Witness.
func (w *witness) Holds(rule *policy.Rule, holds bool, err error) (bool, error) {
	if len(w.looked) == 0 {
		return holds, err
	}
	g := w.lacked(&w.rules[rule].when)
	if !g.found() {
		return holds, err
	}
	holds, errs, known := w.recalled(rule)
	if !known {
		hope := w.guess(g, rule)
		holds, errs = hope && rule.Effect == policy.Allow, !hope
	}
	if errs {
		return false, errRule
	}
	return holds, nil
}

// Costs implements decide.Witness.
func (w *witness) Costs(rule *policy.Rule, err error) error {
	g := w.lacked(&w.rules[rule].cost)
	if !g.found() {
		return err
	}
	if w.tried(rule) != nil {
		if w.step == passed {
			return nil
		} else if w.cited(rule) == pdpv1.ReasonCode_REASON_CODE_CONDITION_ERROR {
			return errRule
		}
	}
	if w.guess(g, rule) {
		return nil
	}
	return errRule
}

// Covers implements decide.Witness.
func (w *witness) Covers(details []*structpb.Struct) bool {
	g := gap{"delegation.authorization_details", NotRecorded}
	if w.was == nil {
		return w.guess(g, nil)
	}
	if w.permission.Collection || !slices.ContainsFunc(details, func(entry *structpb.Struct) bool { return entry.GetFields()["identifier"] != nil }) {
		return false
	}
	// The masks of 7 and "7" differ, though they are one id.
	if g.why = Masked; !w.was.Resource.SensitiveID() {
		g = w.lacksData(w.permission.Resource.IDField)
	}
	return g.found() && w.guess(g, nil)
}

// Admits implements decide.Witness.
func (w *witness) Admits(found []*pdpv1.Reason, attributes *structpb.Struct) []*pdpv1.Reason {
	if found = w.located(found); len(found) > 0 {
		return found
	}
	for object, value := range [objects]*structpb.Struct{w.recorded[inData], w.recorded[inArguments], w.recorded[inContext], attributes} {
		if !w.valid(object, value) {
			return decide.Because(pdpv1.ReasonCode_REASON_CODE_INVALID_DATA, paths[object]+" does not fit its schema.")
		}
	}
	return nil
}

// located is steps 5 and 6.
func (w *witness) located(found []*pdpv1.Reason) []*pdpv1.Reason {
	const noInstance, mismatch = pdpv1.ReasonCode_REASON_CODE_NO_INSTANCE, pdpv1.ReasonCode_REASON_CODE_TENANT_MISMATCH
	unless := func(passes bool, code pdpv1.ReasonCode) []*pdpv1.Reason {
		if passes {
			return nil
		}
		return decide.Because(code, "")
	}
	r := w.permission.Resource
	if w.permission.Collection {
		return nil
	}
	if g := w.lacksData(r.IDField); g.found() && !w.sameID {
		return unless(w.guess(g, nil), noInstance)
	} else if w.sameID && w.record.GetInstance() == "" || len(found) > 0 && found[0].GetCode() == noInstance {
		return unless(false, noInstance)
	}
	if r.TenantField == "" {
		return found
	}
	switch g := w.lacksData(r.TenantField); {
	case !g.found():
		return found
	case w.sameTenant && w.step >= atInstance:
		return unless(w.step > atInstance, mismatch)
	default:
		return unless(w.guess(g, nil), mismatch)
	}
}

// valid is step 7 for one object.
func (w *witness) valid(object int, value *structpb.Struct) bool {
	f, name := w.fits[object], paths[object]
	if object == inData && w.permission.Collection {
		if w.was == nil {
			return w.guess(gap{name, NotRecorded}, nil)
		}
		return value == nil && w.absent[object] == "" // An object of which nothing is kept is still recorded, as an empty one.
	}
	misfitted := w.misfitted(object)
	if f.same && (object != inAttributes || w.sameAttributes()) && (misfitted || w.step > atSchemas) {
		return !misfitted
	}
	if w.absent[object] != "" {
		return f.same && !misfitted || w.guess(gap{name, w.absent[object]}, nil)
	}
	if f.refuses(object, value) {
		return false
	}
	g := f.gap(name, w.keeps[object], value)
	if !g.found() && !f.complete && (misfitted || w.step == atSchemas && len(w.record.GetReasons()) >= fullReasons) {
		g = gap{name, Misfit}
	}
	return !g.found() || w.guess(g, nil)
}
