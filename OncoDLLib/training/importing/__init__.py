"""Making a bundle of a segmenter that was trained elsewhere. Only its numbers are read; none of its code is run."""
