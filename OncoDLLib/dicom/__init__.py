"""Reading image series, and reading and writing structure sets."""
