"""The comparison of single samples with controls, and its report."""
