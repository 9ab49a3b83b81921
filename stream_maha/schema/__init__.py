"""One reading of times, level names and the roles of fields, for every route."""
