"""Passes over frames, files and parts."""
