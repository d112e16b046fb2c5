"""Statistics, each in its inline form and as passes whose summaries merge."""
