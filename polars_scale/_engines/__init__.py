"""What turns formula nodes into something that runs. Each keeps its own workarounds."""
