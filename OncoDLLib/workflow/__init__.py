"""The case, its review, the model process and export."""
