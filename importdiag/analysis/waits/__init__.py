"""Who waits for whom, among threads and processes alike."""
