"""The design of a study: its labels, groups, subjects, covariates and terms."""
