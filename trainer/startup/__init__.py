"""What a command does to its own process to start quickly and quietly. The API does none of it."""
