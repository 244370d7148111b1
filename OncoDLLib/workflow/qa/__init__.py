"""Checking contours and plans, whoever made them."""
