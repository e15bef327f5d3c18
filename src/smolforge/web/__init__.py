"""`smolforge serve`: the HTTP API, and the page that uses it."""
