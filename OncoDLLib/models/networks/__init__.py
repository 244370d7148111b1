"""The networks of the recipes, and of imported models."""
