"""The saved JSON, and its migrations."""
