"""The text that spreadsheets and statistics programs write for a missing value."""

#: The markers, in lower case and without surrounding white space. "null" is not one,
#: because it is the usual label of a knockout.
MISSING_VALUE_MARKERS = frozenset(
    ["", "na", "n/a", "#n/a", "n.a.", "nan", "-nan", "?", ".", "--", "–", "—"]
)
