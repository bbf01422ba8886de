"""Works out the changes that `whatif` tries, and the text that applies each."""
