"""One tree of all the time, by import and by call, and its views: rows, ways and own lines."""
