"""The nodes that formulas are written in. They mention no engine."""
