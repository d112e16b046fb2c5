"""From expressions and a schema to a checked graph of steps, without data."""
