"""The parts of a study's tables, figures and wording that depend on the data type."""
