"""Showing a case in an MRML scene, and taking edits back. RAS appears only here."""
