"""What runs only inside 3D Slicer."""
