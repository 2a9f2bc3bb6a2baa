package server

import "net/http"

// backup sends the embedded store.
func (s *Server) backup(w http.ResponseWriter, r *http.Request) error {
	caller, err := s.authenticate(r.Context(), r.Header["Authorization"])
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Cache-Control", "no-store")
	// An error that comes after the first byte cannot change the status. The backup's checksum then fails.
	return s.config.Admin.Backup(r.Context(), caller, w)
}
