"""The study of how points change along a continuous variable."""
