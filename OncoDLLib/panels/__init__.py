"""The Qt panels that the Slicer module and the desktop app share."""
