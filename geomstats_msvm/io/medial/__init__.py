"""Files of medial models and their surfaces."""
