"""Plain values that every layer shares: events, manifests, calendars and settings."""
