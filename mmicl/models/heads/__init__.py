"""The layers between the backbone and the boxes."""
