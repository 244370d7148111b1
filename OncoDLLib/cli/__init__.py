"""The oncodl command."""
