package config

import "github.com/agentpdp/agentpdp/internal/yamldoc"

// subjectTypes reads the authzen section.
func (r *reader) subjectTypes(n *yamldoc.Node) []string {
	types := r.Keys(n, "authzen", "subject_types").Get("subject_types")
	if types == nil {
		return []string{"user", "identity"}
	}
	r.filled(types, "name the types of subject that are people, or remove the list to have user and identity")
	return r.ids(types)
}
