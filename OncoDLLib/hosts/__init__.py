"""The programs that show the panels."""
