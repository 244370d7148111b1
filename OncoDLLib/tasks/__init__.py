"""One package for each clinical question."""
