"""The `.scale` namespaces, and the expression that remembers its steps."""
