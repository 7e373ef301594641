package config

// IsIncomplete reports whether the name or the primary address is missing.
func (m Member) IsIncomplete() bool {
	return m.Name == "" || len(m.Addresses) == 0 || !m.Addresses[0].IsValid()
}

// HasSameIdentity reports whether both members have the same name and primary address. Neither may be incomplete.
func (m Member) HasSameIdentity(other Member) bool {
	return m.Name == other.Name && m.Addresses[0] == other.Addresses[0]
}
