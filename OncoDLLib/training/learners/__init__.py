"""The ways in which a recipe learns. Each prepares a study once, and fits a bundle to prepared examples."""
