"""What makes a stage safe: errors, versioned directories, atomic writes, locks and progress."""
