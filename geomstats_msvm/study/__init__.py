"""Complete studies, from the data to a report, built on all the other packages."""
