"""The risk class of a renal mass."""
