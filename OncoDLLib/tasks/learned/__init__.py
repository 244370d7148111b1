"""Running the models that recipes make: their preprocessing, alike for training and inference, and their answers."""
